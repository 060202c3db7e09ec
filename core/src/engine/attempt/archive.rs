//! Telling a gzip file, which is saved as it is, from a body that gzip only encodes.

use std::io::Read;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_TYPE};

use super::{Failure, Runner, gzip};
use crate::engine::call::Call;
use crate::seams::Body;
use crate::values::Response;

/// Enough of a gzip stream for its header and its first block's tables.
const PEEK: usize = 1 << 10;

impl Runner {
    /// Gives an encoded body back, with whether it is to be decompressed.
    pub(super) async fn keep_archive_packed(
        &mut self,
        call: &Call,
        head: &Response,
        mut body: Body,
    ) -> Result<(Body, bool), Failure> {
        if !is_gzip_archive(head) {
            return Ok((body, true));
        }
        let start = self.peek(call, &mut body).await?;
        // Servers label the archive's own compression as an encoding. Few add another.
        let decodes = holds_gzip(&start);
        Ok((
            Body::streaming(stream::iter([Ok(start)]).chain(body)),
            decodes,
        ))
    }

    /// Takes the start of a body.
    async fn peek(&mut self, call: &Call, body: &mut Body) -> Result<Bytes, Failure> {
        let mut start = Vec::new();
        while start.len() < PEEK {
            let Some(chunk) = self.next_chunk(call, body, u64::MAX).await? else {
                *body = Body::from(Bytes::new());
                break;
            };
            start.extend_from_slice(&chunk);
        }
        // It is counted when it is read again.
        self.seen.bytes_received = 0;
        Ok(start.into())
    }
}

/// Whether the reply is encoded with gzip alone, and its name or type says that it is a gzip file.
fn is_gzip_archive(head: &Response) -> bool {
    let header = |name| {
        let values = head.headers().get_all(name).iter();
        let values: Vec<_> = values.filter_map(|value| value.to_str().ok()).collect();
        values.join(",").to_ascii_lowercase()
    };
    let path = head.url().split('?').next().unwrap_or_default();
    let is_named_so = [path.to_ascii_lowercase(), header(CONTENT_DISPOSITION)]
        .iter()
        .any(|name| {
            let name = name.trim_end_matches(['"', ';']);
            name.ends_with(".gz") || name.ends_with(".tgz")
        });
    matches!(header(CONTENT_ENCODING).trim(), "gzip" | "x-gzip")
        && (is_named_so || header(CONTENT_TYPE).contains("gzip"))
}

/// Whether the gzip stream that begins with `start` has another inside it.
fn holds_gzip(start: &[u8]) -> bool {
    let mut inner = [0; gzip::MAGIC.len()];
    flate2::read::GzDecoder::new(start)
        .read_exact(&mut inner)
        .is_ok()
        && inner == gzip::MAGIC
}
