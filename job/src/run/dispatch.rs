//! Giving the client only the rows that it can soon send, and setting the others aside.
//!
//! The client reads ahead by a bounded amount. If one slow host's rows filled that, the other hosts
//! would starve. So each [`Lane`] has a *window*, the weight of rows that may wait in the client.
//! Rows past it go to the [`Shelf`], reading goes on, and they come back as the lane drains.
//!
//! A window follows its lane's pace. A lane that drains the widest window in no time is about as
//! fast as the machine, so reading waits for it instead: a job that nothing holds up never touches
//! the disk.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::{Condvar, Mutex};
use reqflow_core::Request;
use reqflow_core::handoff::Sender;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::feed::{Feed, Planned};
use super::shelf::{Pile, Shelf};
use crate::input::RawRow;
use crate::lane::{AllLanes, Lane, LaneId, host_lane};

/// The hand-off's chunk, in rows and bytes. It holds a whole window, so that even with every slot
/// taken by the first host, reading gets to the second.
pub(super) const CHUNK: (usize, usize) = (1024, 1 << 20);

/// A row weighs 1, and 1 more for each this many bytes, as in the client's default look-ahead.
const BYTES_PER_WEIGHT: usize = 512;

/// That look-ahead has room for 2,048 of the narrowest windows.
const MIN_WINDOW: usize = 16;
const MAX_WINDOW: usize = 1000;

/// Less than this waits, in the hand-off and the client, as long as no lane holds anything up.
const UNCROWDED: usize = 4 * CHUNK.0;

/// A lane that has less than one in this many of the waiting rows is not what they wait for.
const MINOR_SHARE: usize = 4;

/// Half a window should last about this long. A refill wakes two threads, and costs as much as
/// several small requests.
const REFILL_INTERVAL: Duration = Duration::from_millis(250);

/// A lane is fast if half of the widest window lasts no longer than this: 10,000 rows a second.
const FAST: Duration = Duration::from_millis(50);

/// While rows are set aside, those for other lanes are handed over this often.
const ROWS_PER_FLUSH: u64 = 256;

/// Which rows have a lane.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lanes {
    /// None: the rows must reach the client in order, or are packed.
    Off,
    /// Those with a key. All the rows are for one host, so the others would gain nothing.
    ByKey,
    ByHostAndKey,
}

pub(super) struct Dispatcher<'a> {
    feed: &'a Feed,
    sender: &'a Sender<Request>,
    lanes: Lanes,
    /// Whether the next row may be long in coming.
    can_stall: bool,
    /// Held while a row is sent, so that each lane's rows keep their order.
    state: Mutex<State>,
    refilled: Condvar,
    all: Arc<AllLanes>,
}

#[derive(Default)]
struct State {
    backlogs: HashMap<LaneId, Backlog>,
    /// Lanes with no rows are forgotten when there are this many.
    sweep_at: usize,
    shelf: Shelf,
    set_aside: u64,
    taken_back: u64,
}

struct Backlog {
    lane: Arc<Lane>,
    window: usize,
    is_fast: bool,
    /// When the window was last found full.
    filled: Instant,
    pile: Pile,
}

impl Backlog {
    fn has_room(&self) -> bool {
        self.lane.waiting() < self.room()
    }

    /// The window, or a share of what waits while that is little. Setting a large host's rows aside
    /// then would only leave them all to the end, when no other host's could fill the slots.
    fn room(&self) -> usize {
        match self.lane.waiting_in_all() {
            all @ ..UNCROWDED => self.window.max(all / MINOR_SHARE),
            _ => self.window,
        }
    }

    fn watch(&mut self) {
        self.filled = Instant::now();
        self.lane.watch(self.room() / 2);
    }

    /// Follows the pace at which the lane has just drained by half.
    fn resize(&mut self) {
        let lasted = self.filled.elapsed();
        self.is_fast = self.window == MAX_WINDOW && lasted < FAST;
        // Free slots swallow a burst, which says little of the pace.
        let growth = REFILL_INTERVAL.div_duration_f64(lasted).min(4.0);
        self.window = ((self.window as f64 * growth) as usize).clamp(MIN_WINDOW, MAX_WINDOW);
    }
}

impl<'a> Dispatcher<'a> {
    /// Also returns what [`refill`](Self::refill) takes.
    pub(super) fn new(
        feed: &'a Feed,
        sender: &'a Sender<Request>,
        lanes: Lanes,
        can_stall: bool,
    ) -> (Self, mpsc::Receiver<Option<LaneId>>) {
        let (all, drained) = AllLanes::new();
        let dispatcher = Self {
            feed,
            sender,
            lanes,
            can_stall,
            state: Mutex::default(),
            refilled: Condvar::new(),
            all,
        };
        (dispatcher, drained)
    }

    /// Sends a row on or sets it aside. Returns false if no more are wanted.
    pub(super) fn offer(&self, planned: Planned, row: RawRow<'_>) -> bool {
        let flush = || !self.can_stall || self.sender.flush();
        let Some(id) = self.lane_of(&planned.request) else {
            return self.send(planned, row, None) && flush();
        };
        let mut state = self.state.lock();
        let backlog = state.backlog(id, &self.all);
        if backlog.pile.is_empty() {
            if backlog.has_room() {
                return self.send(planned, row, Some(&backlog.lane)) && flush();
            }
            backlog.watch();
        }
        backlog.pile.push(row);
        state.set_aside += 1;
        loop {
            let State {
                backlogs, shelf, ..
            } = &mut *state;
            let backlog = backlogs.get_mut(&id).expect("only this thread sweeps");
            backlog.is_fast = backlog.is_fast && backlog.filled.elapsed() < FAST;
            if backlog.pile.is_empty() || shelf.store(&mut backlog.pile) && !backlog.is_fast {
                return !state.set_aside.is_multiple_of(ROWS_PER_FLUSH) || self.sender.flush();
            }
            if !self.sender.flush() {
                return false;
            }
            self.refilled.wait_for(&mut state, FAST);
        }
    }

    /// No more rows will be offered.
    pub(super) fn finish(&self) {
        self.sender.flush();
        self.all.tell_input_is_read();
    }

    /// Sends the rows that were set aside as their lanes drain, until none are left or wanted. It
    /// needs a thread of its own, since the one that offers may be stuck in a read.
    pub(super) fn refill(&self, drained: mpsc::Receiver<Option<LaneId>>) -> Result<()> {
        let (mut is_read, mut text) = (false, String::new());
        for id in drained {
            is_read |= id.is_none();
            let mut state = self.state.lock();
            let State {
                backlogs,
                shelf,
                taken_back,
                ..
            } = &mut *state;
            if let Some(backlog) = id.and_then(|id| backlogs.get_mut(&id)) {
                backlog.resize();
                while backlog.has_room() && !backlog.pile.is_empty() {
                    let row = shelf.pop(&mut backlog.pile, &mut text);
                    let row = row.context("cannot read the rows that were set aside")?;
                    let planned = self.feed.plan(row);
                    *taken_back += 1;
                    if !self.send(planned, row, Some(&backlog.lane)) {
                        return Ok(());
                    }
                }
                match backlog.pile.is_empty() {
                    true => backlog.pile = Pile::default(),
                    false => backlog.watch(),
                }
                self.refilled.notify_one();
            }
            if !self.sender.flush() || is_read && state.taken_back == state.set_aside {
                break;
            }
        }
        Ok(())
    }

    fn lane_of(&self, request: &Request) -> Option<LaneId> {
        let (host, key) = (request.host()?, request.key_str());
        let has_lane =
            self.lanes == Lanes::ByHostAndKey || self.lanes == Lanes::ByKey && key.is_some();
        let id = || host_lane(host);
        has_lane.then(|| key.map_or_else(id, |key| xxh3_64_with_seed(key.as_bytes(), id())))
    }

    fn send(&self, planned: Planned, row: RawRow<'_>, lane: Option<&Arc<Lane>>) -> bool {
        planned.remove_partial_file();
        let bytes = row.text.len() + planned.request.body_bytes().len();
        let place = lane.map(|lane| lane.join(1 + bytes / BYTES_PER_WEIGHT));
        self.sender.push(self.feed.finish(planned, place), bytes)
    }
}

impl State {
    fn backlog(&mut self, id: LaneId, all: &Arc<AllLanes>) -> &mut Backlog {
        if self.backlogs.len() >= self.sweep_at {
            self.backlogs
                .retain(|_, backlog| backlog.lane.waiting() > 0 || !backlog.pile.is_empty());
            self.sweep_at = (2 * self.backlogs.len()).max(4096);
        }
        // The first few start wide, so that a job with few hosts is at its pace from the start.
        let window = (MAX_WINDOW >> self.backlogs.len().min(8)).max(MIN_WINDOW);
        self.backlogs.entry(id).or_insert_with(|| Backlog {
            lane: all.add(id),
            window,
            is_fast: window == MAX_WINDOW,
            filled: Instant::now(),
            pile: Pile::default(),
        })
    }
}
