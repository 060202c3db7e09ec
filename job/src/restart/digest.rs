//! The length and checksum of a record that is too long to hold.

use std::io::{self, BufRead, Write};

use xxhash_rust::xxh3::Xxh3Default;

use super::entry::{Fate, Stored};
use crate::row::RowId;

/// Of all that is added to it. The checksum is that of [`Stored::new`].
#[derive(Default)]
pub(crate) struct Digest {
    hash: Xxh3Default,
    length: u64,
}

impl Digest {
    pub(crate) fn stored(&self, id: RowId, fate: Fate) -> io::Result<Stored> {
        let too_long = |_| io::Error::other("a page's records are over 4 GiB");
        Ok(Stored {
            id,
            fate,
            length: self.length.try_into().map_err(too_long)?,
            checksum: self.hash.digest() as u32,
        })
    }

    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.hash.update(bytes);
        self.length += bytes.len() as u64;
    }
}

impl Stored {
    /// Copies as many bytes as the record has, and returns whether they were the record.
    pub(super) fn copy(self, from: &mut impl BufRead, to: &mut impl Write) -> io::Result<bool> {
        let (mut from, mut digest) = (io::Read::take(from, self.length.into()), Digest::default());
        while let piece @ [_, ..] = from.fill_buf()? {
            digest.add(piece);
            to.write_all(piece)?;
            let length = piece.len();
            from.consume(length);
        }
        Ok(digest.stored(self.id, self.fate)? == self)
    }
}
