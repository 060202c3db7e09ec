//! Resuming from a journal that is cut, flipped, spliced or forged.

use std::fs;
use std::io::BufRead;
use std::ops::Range;
use std::path::Path;
use std::sync::{LazyLock, mpsc};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use reqflow_core::testing::{Mock, Reply, Sent};
use reqflow_core::{Rate, Scope};
use reqflow_job::{Error, ErrorKind, Job, Report, Settings, Source};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::{API, run, seeded};

const ROWS: u64 = 8;
const PAGES: u64 = 3;
/// A frame's marker, length and checksum.
const HEAD: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    PaidPosts,
    PostsById,
    Pages,
}

impl Kind {
    fn job(self, output: &Path) -> Job {
        let mut settings = Settings {
            url: Some(format!("{API}{{{{id}}}}?page=1")),
            json: (self != Self::Pages).then(|| "{}".into()),
            concurrency: 1.try_into().ok(),
            output: Some(output.into()),
            resume: true,
            ..Settings::default()
        };
        match self {
            Self::PaidPosts => {
                settings.cost_from = "/cost".parse().ok();
                settings.rates = vec![(Scope::Client, Rate::per_second(1000))];
            }
            Self::PostsById => (settings.id, settings.ordered) = (Some("{{id}}".into()), true),
            Self::Pages => {
                (settings.next, settings.items) = ("page+1".parse().ok(), "/items".parse().ok());
            }
        }
        let ids = if self == Self::PostsById { 6 } else { ROWS };
        let rows = (0..ROWS).map(move |row| json!({ "id": row % ids }));
        Job::new(Source::values(rows), settings).unwrap()
    }

    /// The line and page of each record of the finished job.
    fn records(self) -> Vec<(u64, u64)> {
        let pages = if self == Self::Pages {
            1..=PAGES
        } else {
            0..=0
        };
        let of_line = |line| pages.clone().map(move |page| (line, page));
        (1..=ROWS).flat_map(of_line).collect()
    }
}

fn answer(sent: &Sent) -> Reply {
    let page: u64 = sent.url.rsplit('=').next().unwrap().parse().unwrap();
    let items = Vec::from_iter((page <= PAGES).then_some(page));
    Reply::json(&json!({ "items": items, "cost": 2 }))
}

/// The files that a run left.
#[derive(Clone)]
struct Left {
    kind: Kind,
    output: Vec<u8>,
    journal: Vec<u8>,
    /// The POSTs that had been answered.
    posted: Vec<String>,
}

impl std::fmt::Debug for Left {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.journal.escape_ascii())
    }
}

/// For each kind of job, the files at a crash in its fifth request, and at its end.
static LEFT: LazyLock<Vec<Left>> = LazyLock::new(|| {
    let left_by = |kind: Kind| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.jsonl");
        let job = kind.job(&path);
        let copy = move |urls: &[String]| Left {
            kind,
            output: fs::read(&path).unwrap(),
            journal: fs::read(path.with_added_extension("journal")).unwrap(),
            posted: urls
                .iter()
                .filter(|_| kind != Kind::Pages)
                .cloned()
                .collect(),
        };
        let (sender, crashed) = mpsc::channel();
        let (copy_at_crash, mut urls) = (copy.clone(), Vec::new());
        let mock = Mock::new().handle(API, move |sent| {
            if urls.len() == 4 {
                while copy_at_crash(&urls).output.lines().count() < 3 {
                    std::thread::yield_now();
                }
                sender.send(copy_at_crash(&urls)).unwrap();
            }
            urls.push(sent.url.clone());
            answer(sent)
        });
        run(job, &mock).unwrap();
        let urls = Vec::from_iter(mock.sent().into_iter().map(|sent| sent.url));
        [crashed.recv().unwrap(), copy(&urls)]
    };
    let kinds = [Kind::PaidPosts, Kind::PostsById, Kind::Pages];
    kinds.into_iter().flat_map(left_by).collect()
});

fn left() -> impl Strategy<Value = Left> {
    select(&LEFT[..])
}

/// What came of resuming.
struct Resumed {
    result: Result<Report, Error>,
    output: Vec<u8>,
    sent: Vec<String>,
}

/// Where each frame is, with its head.
fn frames(journal: &[u8]) -> Vec<Range<usize>> {
    let starts = (0..journal.len()).filter(|&at| journal[at..].starts_with(b"\xffRQ\xfe"));
    let length = |at: usize| u64::from_le_bytes(journal[at + 4..at + 12].try_into().unwrap());
    let frames = starts.map(|at| at..at + HEAD + length(at) as usize);
    frames.collect()
}

/// Writes `bytes` over a frame's entries from `at` on, and mends its checksum.
fn forge(frame: &mut [u8], at: usize, bytes: &[u8]) {
    let (head, entries) = frame.split_at_mut(HEAD);
    let forged = entries[at..].iter_mut().zip(bytes);
    forged.for_each(|(old, new)| *old = *new);
    head[12..].copy_from_slice(&(xxh3_64(entries) as u32).to_le_bytes());
}

impl Left {
    fn resume(&self) -> Resumed {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.jsonl");
        fs::write(&path, &self.output).unwrap();
        fs::write(path.with_added_extension("journal"), &self.journal).unwrap();
        let mock = Mock::new().handle(API, answer);
        let result = run(self.kind.job(&path), &mock);
        assert!(path.metadata().unwrap().len() < 1 << 20);
        Resumed {
            result,
            output: fs::read(path).unwrap(),
            sent: mock.sent().into_iter().map(|sent| sent.url).collect(),
        }
    }

    /// Either the job is refused and nothing changes, or it ends with each record once.
    fn assert_refused_or_whole(&self, resumed: &Resumed) {
        if let Err(error) = &resumed.result {
            assert_eq!(error.kind(), ErrorKind::Restart, "{error:#}");
            assert!(resumed.sent.is_empty() && resumed.output == self.output);
            return;
        }
        let records = serde_json::Deserializer::from_slice(&resumed.output).into_iter();
        let place = |record: Value| {
            let number = |name| record[name].as_u64().unwrap_or(0);
            (number("line"), number("page"))
        };
        let mut found = Vec::from_iter(records.map(Result::unwrap).map(place));
        found.sort();
        assert_eq!(found, self.kind.records());
    }

    fn assert_nothing_posted_twice(&self, Resumed { sent, .. }: &Resumed) {
        let is_new = |url| !self.posted.contains(url);
        assert!(sent.iter().all(is_new), "{sent:?}");
    }
}

#[test]
fn an_undamaged_journal_is_not_refused() {
    for left in &*LEFT {
        let resumed = left.resume();
        assert!(resumed.result.as_ref().unwrap().is_complete);
        left.assert_refused_or_whole(&resumed);
        left.assert_nothing_posted_twice(&resumed);
    }
}

#[test]
fn a_huge_number_or_length_in_a_record_takes_neither_memory_nor_disk() {
    const ENTRY: usize = 17;
    let (number, length) = (1, 9);
    for finished in LEFT
        .iter()
        .skip(1)
        .step_by(2)
        .filter(|left| left.kind != Kind::Pages)
    {
        for field in [number, length] {
            let mut left = finished.clone();
            let frame = frames(&left.journal).remove(0);
            let last = (ROWS as usize - 1) * ENTRY;
            forge(&mut left.journal[frame], last + field, &[0xf0; 4]);
            assert!(left.resume().sent.is_empty());
        }
    }
}

#[test]
fn a_finished_job_whose_journal_lacks_a_frame_is_refused() {
    let mut left = LEFT[1].clone();
    left.journal.drain(frames(&left.journal).remove(0));
    let error = left.resume().result.unwrap_err();
    assert!(format!("{error:#}").contains("damaged"));
}

#[test]
fn pages_that_the_journal_repeats_do_not_reopen_their_chains() {
    let mut left = LEFT[5].clone();
    let first = frames(&left.journal).remove(0);
    left.journal.extend_from_within(first);
    assert!(left.resume().sent.is_empty());
}

#[test]
fn a_chain_may_have_100_000_pages_and_no_more() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.jsonl");
    let mock = Mock::new().handle(API, |sent| Reply::json(&json!({ "more": sent.url })));
    let run_to = |max_pages: usize| {
        let settings = Settings {
            next: "page+1".parse().ok(),
            while_true: "/more".parse().ok(),
            max_pages: max_pages.try_into().ok(),
            output: Some(output.clone()),
            retry_failed: true,
            ..Settings::default()
        };
        let rows = Source::values([json!({ "url": format!("{API}?page=1") })]);
        run(Job::new(rows, settings).unwrap(), &mock).unwrap()
    };
    run_to(1);
    let path = output.with_added_extension("journal");
    let mut journal = fs::read(&path).unwrap();
    let at = memchr::memmem::find(&journal, br#"{"page":2,"after":"#).unwrap();
    let frame = frames(&journal)
        .into_iter()
        .find(|frame| frame.contains(&at))
        .unwrap();
    let at = at - frame.start - HEAD;
    forge(&mut journal[frame], at, br#"{"page":100000,"after":1"#);
    fs::write(path, journal).unwrap();

    assert_eq!((run_to(0).failed, mock.sent().len()), (1, 2));
    let records = fs::read_to_string(&output).unwrap();
    assert!(records.contains("has not ended after 100000 pages"));
    assert_eq!(run_to(100_001).failed, 0);
    assert_eq!(mock.sent()[2].url, format!("{API}?page=100001"));
}

proptest! {
    #![proptest_config(seeded(30))]

    /// What is cut off may be the only sign of a POST, so only the records are checked.
    #[test]
    fn a_cut_loses_and_doubles_no_record(mut left in left(), at: Index) {
        left.journal.truncate(at.index(left.journal.len()));
        left.assert_refused_or_whole(&left.resume());
    }

    #[test]
    fn a_flipped_bit_sends_no_post_twice(mut left in left(), at: Index, bit in 0..8) {
        *at.get_mut(&mut left.journal) ^= 1_u8 << bit;
        let resumed = left.resume();
        left.assert_refused_or_whole(&resumed);
        left.assert_nothing_posted_twice(&resumed);
    }

    #[test]
    fn a_frame_that_is_dropped_or_repeated_sends_no_post_twice(mut left in left(), from: Index, to: Option<Index>) {
        let frames = frames(&left.journal);
        let frame = from.get(&frames).clone();
        match to.map(|to| to.get(&frames).end) {
            Some(at) => drop(left.journal.splice(at..at, left.journal[frame].to_vec())),
            None => drop(left.journal.drain(frame)),
        }
        let resumed = left.resume();
        left.assert_refused_or_whole(&resumed);
        left.assert_nothing_posted_twice(&resumed);
    }

    #[test]
    fn the_end_of_another_journal_loses_and_doubles_no_record(mut left in left(), other in left(), at: Index, from: Index) {
        left.journal.truncate(at.get(&frames(&left.journal)).start);
        left.journal.extend(&other.journal[from.get(&frames(&other.journal)).start..]);
        left.assert_refused_or_whole(&left.resume());
    }

    /// A forged entry can claim anything of a row, but must not cost a panic, a hang or the heap.
    #[test]
    fn a_wild_field_under_a_right_checksum_does_no_harm(
        mut left in left(),
        frame: Index,
        at: Index,
        bytes in prop_oneof![
            select(&[0, 1, 9, 1 << 31, u32::MAX - 1, u32::MAX][..]).prop_map(|n| n.to_le_bytes().to_vec()),
            select(vec![vec![0xff; 8], vec![b'0'], vec![b'9']]),
            prop::collection::vec(any::<u8>(), 1..5),
        ],
    ) {
        let frame = frame.get(&frames(&left.journal)).clone();
        forge(&mut left.journal[frame.clone()], at.index(frame.len() - HEAD), &bytes);
        if let Err(error) = left.resume().result {
            // A panic on the input's thread would be of another kind.
            let is_clear = matches!(error.kind(), ErrorKind::Restart | ErrorKind::Output)
                || format!("{error:#}").contains("too many ids");
            prop_assert!(is_clear, "{error:#}");
        }
    }
}
