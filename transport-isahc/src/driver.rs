//! The thread that runs libcurl.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread;
use std::time::Duration;

use curl::MultiError;
use curl::easy::Easy2;
use curl::multi::{Easy2Handle, Multi};
use reqflow_core::{BoxError, Error, ErrorKind};
use slab::Slab;

use crate::bell::Bell;
use crate::link::Wish;
use crate::retire::{Generations, Origin};
use crate::transfer::Transfer;

/// The longest sleep. libcurl's timers, its sockets and the bell all cut it short.
const IDLE: Duration = Duration::from_secs(60);

/// A handle to the thread.
pub(crate) struct Driver {
    // Fields drop in order, so the thread wakes to find its inbox closed.
    inbox: Sender<Easy2<Transfer>>,
    bell: RingOnDrop,
}

impl Driver {
    pub(crate) fn start(max_sockets: usize) -> Result<Self, Error> {
        if max_sockets == 0 {
            let message = "max_sockets must be at least 1";
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        let (inbox, arrivals) = mpsc::channel();
        let (started, start) = mpsc::channel();
        // A `Multi` cannot move between threads. Should it fail, its transfers drop with it, and
        // each tells its reader.
        let run = move || {
            let worker = Worker::new(max_sockets);
            let bell = worker.as_ref().map(|worker| worker.bell.clone());
            let _ = started.send(bell.map_err(Clone::clone));
            worker?.run(&arrivals)
        };
        let failed = |cause: BoxError| {
            Error::new(ErrorKind::InvalidRequest, "libcurl could not start").with_source(cause)
        };
        let thread = thread::Builder::new().name("reqflow-curl".into());
        thread.spawn(run).map_err(|error| failed(error.into()))?;
        let bell = start.recv().map_err(|error| failed(error.into()))?;
        let bell = RingOnDrop(bell.map_err(|error| failed(error.into()))?);
        Ok(Self { inbox, bell })
    }

    pub(crate) fn run(&self, transfer: Easy2<Transfer>) {
        // A transfer that cannot be handed over is dropped, which fails it.
        let _ = self.inbox.send(transfer);
        self.bell.0.ring();
    }

    pub(crate) fn bell(&self) -> Bell {
        self.bell.0.clone()
    }
}

struct RingOnDrop(Bell);

impl Drop for RingOnDrop {
    fn drop(&mut self) {
        self.0.ring();
    }
}

struct Worker {
    transfers: Slab<Easy2Handle<Transfer>>,
    multi: Multi,
    generations: Generations,
    leaders: Vec<Leader>,
    bell: Bell,
}

/// What has just become of a transfer that was opening a connection to an origin.
#[derive(Clone, Copy)]
enum Leader {
    Connected(Origin),
    Gone(Origin),
}

impl Worker {
    fn new(max_sockets: usize) -> Result<Self, MultiError> {
        let mut multi = Multi::new();
        // Fails now, and not under the first request, if libcurl cannot wait on its own bell.
        multi.poll(&mut [], Duration::ZERO)?;
        #[cfg(unix)]
        let max_sockets = crate::sockets::allowance(max_sockets);
        let max_sockets = max_sockets.min(i32::MAX as usize);
        multi.set_max_total_connections(max_sockets)?;
        multi.set_max_connects(max_sockets)?;
        Ok(Self {
            transfers: Slab::new(),
            generations: Generations::new(),
            leaders: Vec::new(),
            bell: Bell::new(multi.waker()),
            multi,
        })
    }

    fn run(mut self, inbox: &Receiver<Easy2<Transfer>>) -> Result<(), BoxError> {
        let mut arrivals = Vec::new();
        loop {
            self.bell.reset();
            let closed = loop {
                match inbox.try_recv() {
                    Ok(easy) => arrivals.push(easy),
                    Err(error) => break error == TryRecvError::Disconnected,
                }
            };
            // Transfers that were given up go first, so that their retries avoid what they retire.
            self.sync()?;
            for easy in arrivals.drain(..) {
                self.add(easy)?;
            }
            self.multi.perform()?;
            self.collect()?;
            self.sync()?;
            self.release_followers()?;
            if closed && self.transfers.is_empty() {
                return Ok(());
            }
            self.multi.poll(&mut [], IDLE)?;
        }
    }

    fn add(&mut self, mut easy: Easy2<Transfer>) -> Result<(), BoxError> {
        if let Some(origin) = &mut easy.get_mut().origin {
            let password = self.generations.stamp(origin);
            easy.key_password(&password)?;
        }
        let mut handle = self.multi.add2(easy)?;
        handle.set_token(self.transfers.vacant_key())?;
        self.transfers.insert(handle);
        Ok(())
    }

    fn remove(&mut self, token: usize) -> Result<Easy2<Transfer>, MultiError> {
        self.multi.remove2(self.transfers.remove(token))
    }

    /// Takes out the transfers that have ended.
    fn collect(&mut self) -> Result<(), BoxError> {
        let mut ended = Vec::new();
        self.multi.messages(|message| {
            ended.extend(
                message.token().ok().and_then(|token| {
                    Some((token, message.result_for2(self.transfers.get(token)?)?))
                }),
            );
        });
        for (token, result) in ended {
            let mut easy = self.remove(token)?;
            if easy.get_mut().must_start_over(&result) {
                self.add(easy)?;
            } else {
                self.leaders
                    .extend(easy.get_ref().never_opened().map(Leader::Gone));
                easy.get_mut().finish(result);
            }
        }
        Ok(())
    }

    /// Tells each reader its news, and does as it wishes.
    fn sync(&mut self) -> Result<(), MultiError> {
        let mut stopped = Vec::new();
        for (token, handle) in &mut self.transfers {
            self.leaders
                .extend(handle.get_mut().take_opened().map(Leader::Connected));
            match handle.get_mut().link.sync() {
                Wish::Continue => {}
                Wish::Resume => {
                    if let Err(error) = handle.unpause_write() {
                        handle.get_mut().finish(Err(error));
                        stopped.push(token);
                    }
                    // Resuming can deliver at once, and the reader must hear of that.
                    self.bell.ring();
                }
                Wish::Stop { starved } => {
                    let transfer = handle.get_ref();
                    if let Some(origin) = transfer.origin
                        && starved
                        && transfer.multiplexed
                    {
                        self.generations.retire(origin);
                        transfer.owner.close_when_done(true);
                    }
                    stopped.push(token);
                }
            }
        }
        for token in stopped {
            let easy = self.remove(token)?;
            self.leaders
                .extend(easy.get_ref().never_opened().map(Leader::Gone));
        }
        Ok(())
    }

    /// Starts afresh the transfers that waited for a leader's connection. libcurl wakes them only
    /// if it speaks HTTP/2, and would otherwise leave them until their connect timeout.
    fn release_followers(&mut self) -> Result<(), BoxError> {
        while let Some(leader) = self.leaders.pop() {
            let (Leader::Connected(origin) | Leader::Gone(origin)) = leader;
            let followers: Vec<_> = (self.transfers.iter_mut())
                .filter_map(|(token, handle)| {
                    handle.get_mut().stop_following(origin).then_some(token)
                })
                .collect();
            for token in followers {
                let mut easy = self.remove(token)?;
                // At a host that does not answer, they must not fail one timeout after another.
                easy.pipewait(matches!(leader, Leader::Connected(_)))?;
                self.add(easy)?;
            }
        }
        Ok(())
    }
}
