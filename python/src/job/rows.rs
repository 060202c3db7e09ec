//! The rows of a Python iterator, as a file for a job to read.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

use super::front::Event;

pub(super) enum Piece {
    Line(Vec<u8>),
    /// Asks for more, once the job has read this far.
    Ask,
    End {
        has_failed: bool,
    },
}

/// The rows that Python gives. They are made on the caller's thread, where a database cursor or a
/// generator expects to be.
pub(super) struct Rows {
    given: Receiver<Piece>,
    unread: VecDeque<u8>,
    events: SyncSender<Event>,
}

impl Rows {
    pub(super) fn new(events: SyncSender<Event>) -> (Sender<Piece>, Self) {
        let (sender, given) = mpsc::channel();
        let unread = VecDeque::new();
        (
            sender,
            Self {
                given,
                unread,
                events,
            },
        )
    }
}

impl Read for Rows {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.given.recv() {
                Ok(Piece::Line(line)) => self.unread = line.into(),
                Ok(Piece::Ask) => drop(self.events.send(Event::Hungry)),
                Ok(Piece::End { has_failed: false }) => return Ok(0),
                Ok(Piece::End { .. }) | Err(_) => return Err(io::Error::other("the rows failed")),
            }
        }
        self.unread.read(buffer)
    }
}
