//! Undoing `Content-Encoding`, a bounded piece at a time and as leniently as browsers do.

use std::io;

use async_compression::futures::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use async_compression::zstd::DParameter;
use bytes::Bytes;
use futures_util::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt};
use futures_util::stream::{self, TryStreamExt};
use http::{HeaderMap, header};

use crate::seams::{Body, TransportError};
use crate::values::ErrorKind;

/// Each layer costs a decoder's memory, and real replies have one.
const MAX_LAYERS: usize = 5;
/// 8 MiB, the most that HTTP allows (RFC 9659). Left to itself, zstd grants a tiny body 128 MiB.
const ZSTD_WINDOW_LOG: u32 = 23;
const PIECE: usize = 64 << 10;
const GZIP_MAGIC: u8 = 0x1f;

#[derive(Clone, Copy, PartialEq)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

pub(super) fn is_encoded(headers: &HeaderMap) -> bool {
    headers.contains_key(header::CONTENT_ENCODING)
}

pub(super) fn decode(headers: &HeaderMap, body: Body) -> Result<Body, TransportError> {
    let lines = headers.get_all(header::CONTENT_ENCODING).iter();
    let names = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    let codings: Vec<_> = names.filter_map(Coding::named).collect();
    if codings.len() > MAX_LAYERS {
        let why = format!("the body is compressed more than {MAX_LAYERS} times over");
        return Err(TransportError::new(ErrorKind::Decode, why));
    }
    Ok(codings.into_iter().rfold(body, undo))
}

impl Coding {
    /// `identity`, and labels that are no compression at all such as `UTF-8`, are `None`.
    fn named(name: &[u8]) -> Option<Self> {
        match &name.trim_ascii().to_ascii_lowercase()[..] {
            b"gzip" | b"x-gzip" => Some(Self::Gzip),
            b"deflate" => Some(Self::Deflate),
            b"br" => Some(Self::Brotli),
            b"zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    fn decoder(self, first_byte: u8, input: Input) -> Box<dyn Decoder> {
        match self {
            Self::Gzip if first_byte == GZIP_MAGIC => Box::new(GzipDecoder::new(input)),
            // Labelled gzip, but already decompressed on the way.
            Self::Gzip => Box::new(input),
            Self::Deflate if first_byte & 0x8f == 0x08 => Box::new(ZlibDecoder::new(input)),
            // Servers send `deflate` without its zlib wrapper too.
            Self::Deflate => Box::new(DeflateDecoder::new(input)),
            Self::Brotli => Box::new(BrotliDecoder::new(input)),
            Self::Zstd => {
                let window = DParameter::window_log_max(ZSTD_WINDOW_LOG);
                let mut decoder = ZstdDecoder::with_params(input, &[window]);
                decoder.multiple_members(true);
                Box::new(decoder)
            }
        }
    }
}

type Input = Box<dyn AsyncBufRead + Send + Unpin>;

/// A decoder that gives its input back, so that what follows the compressed data can be read.
trait Decoder: AsyncRead + Send + Unpin {
    fn into_input(self: Box<Self>) -> Input;
}

impl Decoder for Input {
    fn into_input(self: Box<Self>) -> Input {
        *self
    }
}

macro_rules! decoders {
    ($($decoder:ident),*) => {$(
        impl Decoder for $decoder<Input> {
            fn into_input(self: Box<Self>) -> Input {
                self.into_inner()
            }
        }
    )*};
}

decoders!(
    BrotliDecoder,
    DeflateDecoder,
    GzipDecoder,
    ZlibDecoder,
    ZstdDecoder
);

enum Stage {
    Before(Input),
    Inside(Box<dyn Decoder>, Vec<u8>),
    After(Input),
}

fn undo(body: Body, coding: Coding) -> Body {
    let input: Input = Box::new(body.map_err(io::Error::other).into_async_read());
    let pieces = stream::try_unfold(Stage::Before(input), move |stage| next_piece(coding, stage));
    Body::streaming(pieces.map_err(|error| {
        error.downcast().unwrap_or_else(|error: io::Error| {
            if error.to_string() == "Frame requires too much memory for decoding" {
                let why = "the body is compressed with a zstd window larger than 8 MiB";
                return TransportError::new(ErrorKind::Decode, why);
            }
            // Most often the body was cut short, so another try may do better.
            let why = format!("the compressed body is cut short or damaged: {error}");
            TransportError::new(ErrorKind::Decode, why).transient()
        })
    }))
}

async fn next_piece(coding: Coding, mut stage: Stage) -> io::Result<Option<(Bytes, Stage)>> {
    loop {
        stage = match stage {
            Stage::Before(mut input) => match input.fill_buf().await?.first() {
                Some(&byte) => Stage::Inside(coding.decoder(byte, input), vec![0; PIECE]),
                None => return Ok(None),
            },
            Stage::Inside(mut decoder, mut buffer) => match decoder.read(&mut buffer).await? {
                0 => Stage::After(decoder.into_input()),
                length => {
                    let piece = Bytes::copy_from_slice(&buffer[..length]);
                    return Ok(Some((piece, Stage::Inside(decoder, buffer))));
                }
            },
            Stage::After(mut input) => {
                if coding == Coding::Gzip && input.fill_buf().await?.first() == Some(&GZIP_MAGIC) {
                    Stage::Before(input)
                } else {
                    // Reading to the end shows that the body is whole, and frees the connection.
                    futures_util::io::copy_buf(input, &mut futures_util::io::sink()).await?;
                    return Ok(None);
                }
            }
        };
    }
}
