//! The journal's format.
//!
//! A journal is two lines of text, the format's version and a description of the job, and then
//! frames. A frame is a marker, a length, a checksum and that many bytes of [entries](Entry).
//! Numbers are little-endian, and frames are only appended.
//!
//! Version 1 differs only in that it does not say how much of itself is [durable](Entry::Durable).

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use anyhow::{Context, Result, ensure};

use super::entry::Entry;
use crate::row::checksum;

const SIGNATURE: &str = "reqflow journal ";
const VERSION: u32 = 2;

/// Not UTF-8, so that no kept record can contain it.
const MARKER: [u8; 4] = *b"\xffRQ\xfe";

/// The size of a frame's marker, length and checksum.
const HEAD: usize = 16;

/// The start of a journal. `job` is one line.
pub(super) fn preamble(job: &str) -> String {
    format!("{SIGNATURE}{VERSION}\n{job}\n")
}

/// Written entries as one frame, which adds that `durable` bytes of the journal have reached the disk.
pub(super) fn frame(entries: &[u8], durable: u64) -> Vec<u8> {
    let mut frame = [&MARKER[..], &[0; HEAD - MARKER.len()], entries].concat();
    Entry::Durable(durable).write(&mut frame);
    let (head, entries) = frame.split_at_mut(HEAD);
    head[4..12].copy_from_slice(&(entries.len() as u64).to_le_bytes());
    head[12..].copy_from_slice(&checksum(entries).to_le_bytes());
    frame
}

/// A journal's first two lines.
pub(super) struct Preamble {
    pub version: u32,
    pub job: String,
}

/// Passes each entry to `visit`, and returns the preamble, unless even that is torn.
///
/// A power cut can damage any page that was not yet synced, and no request waited for those. Damage
/// before the last sync is an error, since it may have been the only evidence that one was sent. So
/// is a frame that vouches for a sync and is not where it was written.
pub(super) fn read(
    mut journal: impl BufRead + Seek,
    mut visit: impl FnMut(Entry<'_>) -> Result<()>,
) -> Result<Option<Preamble>> {
    let Some(preamble) = read_preamble(&mut journal)? else {
        return Ok(None);
    };
    let (mut start, mut frame, mut damage) = (journal.stream_position()?, Vec::new(), None);
    let mut durable = 0;
    let damaged = |at| format!("its journal is damaged at byte {at}");
    loop {
        if !read_frame(&mut journal, &mut frame)? {
            let at = *damage.get_or_insert(start);
            let Some(next) = seek_marker(&mut journal, start + 1)? else {
                return Ok(Some(preamble));
            };
            ensure!(preamble.version > 1, damaged(at));
            start = next;
            continue;
        }
        for entry in Entry::read_all(&frame[HEAD..]) {
            let entry = entry.context("its journal has an entry that needs a later reqflow")?;
            match (entry, damage) {
                (Entry::Durable(length), Some(at)) => ensure!(length <= at, damaged(at)),
                // A run begins at 0, and the frame after each sync says that all before it is durable.
                (Entry::Durable(length), None) => {
                    ensure!([0, durable, start].contains(&length), damaged(start));
                    durable = length;
                }
                _ if damage.is_none() || entry.stands_alone() => visit(entry)?,
                _ => {}
            }
        }
        start += frame.len() as u64;
    }
}

/// Moves to the first marker at or after `from`, if there is one.
fn seek_marker(journal: &mut (impl BufRead + Seek), from: u64) -> io::Result<Option<u64>> {
    journal.seek(SeekFrom::Start(from))?;
    let mut window = 0;
    for byte in journal.by_ref().bytes() {
        window = window << 8 | u32::from(byte?);
        if window == u32::from_be_bytes(MARKER) {
            return journal.seek(SeekFrom::Current(-4)).map(Some);
        }
    }
    Ok(None)
}

fn read_preamble(journal: &mut impl BufRead) -> Result<Option<Preamble>> {
    let (mut first, mut job) = (Vec::new(), Vec::new());
    journal.by_ref().take(64).read_until(b'\n', &mut first)?;
    let first = String::from_utf8_lossy(&first);
    if SIGNATURE.starts_with(&*first) {
        return Ok(None);
    }
    let named = first.strip_prefix(SIGNATURE);
    let named = named
        .context("its journal is not one of reqflow's")?
        .trim_end();
    let version = named
        .parse()
        .ok()
        .filter(|version| (1..=VERSION).contains(version));
    let version = version.with_context(|| {
        format!("its journal has format {named:?}, which needs a later reqflow")
    })?;
    journal.read_until(b'\n', &mut job)?;
    Ok(job.strip_suffix(b"\n").map(|job| Preamble {
        version,
        job: String::from_utf8_lossy(job).into(),
    }))
}

/// Reads the next frame, and returns whether it is whole.
fn read_frame(journal: &mut impl Read, frame: &mut Vec<u8>) -> Result<bool> {
    frame.clear();
    journal.take(HEAD as u64).read_to_end(frame)?;
    if frame.len() < HEAD || !frame.starts_with(&MARKER) {
        return Ok(false);
    }
    let length = u64::from_le_bytes(frame[4..12].try_into()?);
    journal.take(length).read_to_end(frame)?;
    Ok(frame[12..HEAD] == checksum(&frame[HEAD..]).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, Cursor};
    use std::time::Duration;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::super::entry::{Account, Fate, Named, Recipe, SentKey, Spend, Stored, Timestamp};
    use super::*;
    use crate::cost::Cost;
    use crate::row::RowId;

    /// One written entry of any kind.
    fn entry() -> impl Strategy<Value = Vec<u8>> {
        let fate = proptest::sample::select(&Fate::ALL[..]);
        (0..12usize, any::<(u32, u32, u64)>(), fate, ".{0,9}").prop_map(
            |(kind, numbers, fate, text)| {
                let (line, fingerprint, long) = numbers;
                let (id, at) = (
                    RowId {
                        number: line,
                        fingerprint,
                    },
                    Timestamp::default().plus(Duration::from_micros(long)),
                );
                let stored = Stored::new(id, fate, text.as_bytes());
                let spend = Spend {
                    at,
                    expires: Timestamp::default(),
                    cost: 7,
                    host: line,
                    key: fingerprint,
                };
                let all = [
                    Entry::Record(stored, text.as_bytes()),
                    Entry::Corrected(spend, line),
                    Entry::EarlierNote(line, text.as_bytes()),
                    Entry::Account(Account {
                        total: Cost(long),
                        highest: (line > fingerprint).then_some(Cost(7)),
                    }),
                    Entry::Named(Named {
                        name: u128::from(long) << 32,
                        number: line,
                        original: 7,
                    }),
                    Entry::Kept(stored, text.as_bytes()),
                    Entry::Sending(id),
                    Entry::SendingWithKey(id, SentKey { checksum: 7, at }),
                    Entry::Cleared(id),
                    Entry::Synced(long),
                    Entry::Spent(spend),
                    Entry::Recipe(Recipe {
                        row: id,
                        request: 7,
                    }),
                ];
                let mut bytes = Vec::new();
                all[kind].write(&mut bytes);
                bytes
            },
        )
    }

    /// A frame for each entry, of which each is synced before the next until there are `synced`.
    fn journal_synced(entries: &[Vec<u8>], synced: usize) -> Vec<u8> {
        let (mut journal, mut durable) = (preamble("job").into_bytes(), 0);
        for (count, entry) in entries.iter().enumerate() {
            if count <= synced {
                durable = journal.len() as u64;
            }
            journal.extend(frame(entry, durable));
        }
        journal
    }

    fn journal(entries: &[Vec<u8>]) -> Vec<u8> {
        journal_synced(entries, usize::MAX)
    }

    /// The entries that were read, written again.
    fn entries(journal: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut entries = Vec::new();
        // A small buffer, so that markers and frames straddle its edges.
        read(BufReader::with_capacity(7, Cursor::new(journal)), |entry| {
            entry.write(entries.push_mut(Vec::new()));
            Ok(())
        })?;
        Ok(entries)
    }

    #[test]
    fn an_unknown_entry_is_refused() {
        for tag in [0x1f, 0x32, 0x80] {
            let error = entries(&journal(&[vec![tag; 40]])).unwrap_err();
            assert!(error.to_string().contains("needs a later reqflow"));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_journal_cut_anywhere_gives_its_whole_frames(written in vec(entry(), 0..6), cut: Index) {
            let whole = journal(&written);
            let cut = cut.index(whole.len() + 1);
            let count = (1..=written.len()).filter(|&count| journal(&written[..count]).len() <= cut).count();
            prop_assert_eq!(entries(&whole[..cut]).unwrap(), &written[..count]);
        }

        #[test]
        fn damage_is_an_error_only_before_the_last_sync(written in vec(entry(), 2..6), synced: Index, hit: Index, at: Index, flip in 1..=255u8) {
            let (synced, hit) = (synced.index(written.len()), hit.index(written.len() - 1));
            let (start, end) = (journal(&written[..hit]).len(), journal(&written[..=hit]).len());
            let mut damaged = journal_synced(&written, synced);
            damaged[start + at.index(end - start)] ^= flip;
            let stands_alone = |entry: &&Vec<u8>| Entry::read_all(entry).flatten().all(Entry::stands_alone);
            let left = written[..hit].iter().chain(written[hit + 1..].iter().filter(stands_alone));
            prop_assert_eq!(entries(&damaged).ok(), (hit >= synced).then(|| left.cloned().collect()));
        }

        #[test]
        fn no_bytes_make_the_reader_panic(bytes in vec(prop_oneof![Just(0x20), Just(0), any::<u8>()], 0..60)) {
            let _ = entries(&bytes);
            let _ = entries(&[journal(&[]), MARKER.into(), bytes.clone()].concat());
            let _ = entries(&journal(&[bytes]));
        }
    }
}
