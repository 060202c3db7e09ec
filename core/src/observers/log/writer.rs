//! The thread that takes lines from the runtime's threads and puts them in files.

use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use jiff::civil::Date;

use super::files::Files;

/// Once this many lines wait, whoever has another waits too.
const BACKLOG: usize = 16_384;
/// Lines are written together, up to about this many bytes.
const CHUNK: usize = 256 << 10;
/// The thread rests after catching up, so that a busy client need not wake it for each line.
const REST: Duration = Duration::from_millis(2);

pub(super) type OnError = Box<dyn FnMut(&io::Error) + Send>;

/// The way to the thread, which ends when the last of these is dropped.
#[derive(Clone)]
pub(super) struct Writer(SyncSender<Message>);

enum Message {
    Line(Date, Vec<u8>),
    Flush(SyncSender<io::Result<()>>),
}

impl Writer {
    pub(super) fn start(files: Files, today: Date, report: OnError) -> io::Result<Self> {
        let (sender, messages) = sync_channel(BACKLOG);
        let writer = WriterThread {
            files,
            report,
            day: today,
            chunk: Vec::new(),
            failing: false,
            loss: None,
        };
        thread::Builder::new()
            .name("reqflow-log".into())
            .spawn(move || writer.run(&messages))?;
        Ok(Self(sender))
    }

    pub(super) fn write(&self, day: Date, line: Vec<u8>) {
        // The thread is gone only if the caller's `report` panicked, and `flush` says so.
        let _ = self.0.send(Message::Line(day, line));
    }

    pub(super) fn flush(&self) -> io::Result<()> {
        let (done, result) = sync_channel(1);
        let _ = self.0.send(Message::Flush(done));
        result
            .recv()
            .map_err(|_| io::Error::other("the request log's thread panicked"))?
    }
}

struct WriterThread {
    files: Files,
    report: OnError,
    /// The day of the lines in `chunk`.
    day: Date,
    chunk: Vec<u8>,
    /// Whether the last write failed. A spell of failures is reported once.
    failing: bool,
    /// The first failure, and how many lines the failed writes held.
    loss: Option<(io::Error, usize)>,
}

impl WriterThread {
    fn run(mut self, messages: &Receiver<Message>) {
        self.prune();
        while let Ok(first) = messages.recv() {
            self.take(first);
            messages.try_iter().for_each(|message| self.take(message));
            self.write_chunk();
            thread::sleep(REST);
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Line(day, line) => {
                if day != self.day || self.chunk.len() >= CHUNK {
                    self.write_chunk();
                }
                if std::mem::replace(&mut self.day, day) < day {
                    self.prune();
                }
                self.chunk.extend(line);
                self.chunk.push(b'\n');
            }
            Message::Flush(done) => {
                self.write_chunk();
                let _ = done.send(self.loss.as_ref().map_or(Ok(()), |(error, lines)| {
                    let message = format!("{error} (lines lost: {lines})");
                    Err(io::Error::new(error.kind(), message))
                }));
            }
        }
    }

    fn write_chunk(&mut self) {
        if self.chunk.is_empty() {
            return;
        }
        let written = self.files.append(self.day, &self.chunk);
        let was_failing = std::mem::replace(&mut self.failing, written.is_err());
        if let Err(error) = written {
            if !was_failing {
                (self.report)(&error);
            }
            let (_, lost) = self.loss.get_or_insert((error, 0));
            *lost += self.chunk.iter().filter(|&&byte| byte == b'\n').count();
        }
        self.chunk.clear();
    }

    fn prune(&mut self) {
        self.files.prune(self.day).iter().for_each(&mut self.report);
    }
}
