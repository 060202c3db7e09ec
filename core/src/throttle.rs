//! The client's limiter, around any function.

use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::Instant;

use futures_util::future::{BoxFuture, FutureExt};
use parking_lot::Mutex;

use crate::policy::{Limiter, Obstacle};
use crate::seams::Spawner;
use crate::values::{Error, Level, Limits, Priority};

/// Holds calls of any function, async or blocking, to [`Limits`] as exactly as a client holds
/// requests.
///
/// Clones share the limits, between tasks and threads alike. Callers go in the order in which
/// they came; there are no priorities, so [`Limits::reserve`] has no effect. Nor has
/// [`Limits::adaptive`].
///
/// ```
/// use std::time::{Duration, Instant};
/// use reqflow_core::{Limits, Rate, Throttle};
///
/// let throttle = Throttle::new(Limits::new().concurrency(4).rate(Rate::per_second(100)))?;
/// let started = Instant::now();
///
/// assert_eq!(throttle.call_blocking(|| 2 + 2), 4);
/// # futures_executor::block_on(async {
/// assert_eq!(throttle.call(|| async { 3 + 3 }).await, 6);
/// # });
/// assert!(started.elapsed() >= Duration::from_millis(10));
/// # Ok::<(), reqflow_core::Error>(())
/// ```
///
/// # Cancel safety
///
/// A caller that gives up waiting takes nothing from the limits, and the next one moves up.
#[derive(Clone)]
pub struct Throttle(Arc<Shared>);

struct Shared {
    clock: Clock,
    state: Mutex<State>,
}

struct State {
    limiter: Limiter,
    /// The callers that wait, by ticket. Only the first asks the limiter, or sets a timer.
    line: BTreeMap<u64, Waker>,
    tickets: u64,
}

impl Throttle {
    /// A throttle on the system's clock. It works on any runtime, and on none.
    ///
    /// It fails for a limit of zero.
    pub fn new(limits: Limits) -> Result<Self, Error> {
        Self::start(&limits, Clock::System)
    }

    /// A throttle on the clock and timers of `spawner`. Blocking calls need a clock that moves
    /// by itself, which a virtual one does not.
    pub fn with_spawner(limits: Limits, spawner: impl Spawner) -> Result<Self, Error> {
        Self::start(&limits, Clock::Of(Box::new(spawner)))
    }

    fn start(limits: &Limits, clock: Clock) -> Result<Self, Error> {
        limits.check()?;
        let state = Mutex::new(State {
            limiter: Limiter::new(Level::Client, &limits.clone().fixed(), clock.now()),
            line: BTreeMap::new(),
            tickets: 0,
        });
        Ok(Self(Arc::new(Shared { clock, state })))
    }

    /// Waits for its turn, then calls `function` and holds a slot until its future ends.
    pub async fn call<F: IntoFuture>(&self, function: impl FnOnce() -> F) -> F::Output {
        let _permit = self
            .acquire(1)
            .await
            .expect("every quota holds a cost of 1");
        function().await
    }

    /// Like [`call`](Self::call), but it blocks the thread while it waits.
    pub fn call_blocking<T>(&self, function: impl FnOnce() -> T) -> T {
        let _permit = self
            .acquire_blocking(1)
            .expect("every quota holds a cost of 1");
        function()
    }

    /// Waits for a slot, and takes `cost` from the [weighted](crate::Rate::weighted) rates.
    ///
    /// It fails if `cost` is more than a whole quota.
    pub async fn acquire(&self, cost: u32) -> Result<Permit, Error> {
        let mut place = Place::new(self, cost);
        let mut timer: Option<(Instant, BoxFuture<'_, ()>)> = None;
        poll_fn(|cx| {
            loop {
                let due = match place.try_enter(cx.waker()) {
                    Decision::Now(result) => return Poll::Ready(result),
                    Decision::WhenWoken => return Poll::Pending,
                    Decision::At(due) => due,
                };
                timer.take_if(|(set_for, _)| *set_for != due);
                let (_, sleep) = timer.get_or_insert_with(|| (due, self.0.clock.sleep_until(due)));
                ready!(sleep.poll_unpin(cx));
                timer = None;
            }
        })
        .await
    }

    /// Like [`acquire`](Self::acquire), but it blocks the thread while it waits.
    pub fn acquire_blocking(&self, cost: u32) -> Result<Permit, Error> {
        let mut place = Place::new(self, cost);
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            match place.try_enter(&waker) {
                Decision::Now(result) => return result,
                Decision::WhenWoken => thread::park(),
                Decision::At(due) => thread::park_timeout(due - self.0.clock.now()),
            }
        }
    }

    /// Changes whatever `limits` names, from now on. It fails, and changes nothing, for a limit
    /// of zero.
    pub fn set_limits(&self, limits: Limits) -> Result<(), Error> {
        limits.check()?;
        self.change(|state| state.limiter.update(&limits.fixed(), self.0.clock.now()));
        Ok(())
    }

    /// Makes a change that may let the first in line go, and wakes it.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.state.lock();
        change(&mut state);
        let first = state.line.values().next().cloned();
        drop(state);
        if let Some(first) = first {
            first.wake();
        }
    }
}

/// One of a [`Throttle`]'s slots, held until this is dropped.
#[derive(Debug)]
#[must_use = "the slot is given back as soon as the permit is dropped"]
pub struct Permit(Throttle);

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.change(|state| state.limiter.release());
    }
}

/// A caller's place in the line, given up on drop.
struct Place<'a> {
    throttle: &'a Throttle,
    cost: u32,
    /// Taken only once it has to wait.
    ticket: Option<u64>,
}

enum Decision {
    Now(Result<Permit, Error>),
    /// At this moment, or when woken before it.
    At(Instant),
    WhenWoken,
}

impl<'a> Place<'a> {
    fn new(throttle: &'a Throttle, cost: u32) -> Self {
        Self {
            throttle,
            cost,
            ticket: None,
        }
    }

    fn try_enter(&mut self, waker: &Waker) -> Decision {
        let state = &mut *self.throttle.0.state.lock();
        let now = self.throttle.0.clock.now();
        let decision = if state.line.keys().next().copied() != self.ticket {
            match state.limiter.refusal(self.cost) {
                Some(error) => return Decision::Now(Err(error)),
                None => Decision::WhenWoken,
            }
        } else {
            match state.limiter.obstacle(Priority::High, self.cost, now) {
                None => {
                    state.limiter.admit(self.cost, now);
                    state.limiter.write(self.cost, now, now);
                    return Decision::Now(Ok(Permit(self.throttle.clone())));
                }
                Some(Obstacle::Refusal(error)) => return Decision::Now(Err(error)),
                Some(Obstacle::Busy(_)) => Decision::WhenWoken,
                Some(Obstacle::Until(due, _)) => Decision::At(due),
            }
        };
        let ticket = *self.ticket.get_or_insert_with(|| {
            state.tickets += 1;
            state.tickets
        });
        state.line.insert(ticket, waker.clone());
        decision
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            // Dropped outside the lock, since a waker may own a task that waits here too.
            let mut waker = None;
            self.throttle
                .change(|state| waker = state.line.remove(&ticket));
        }
    }
}

enum Clock {
    System,
    Of(Box<dyn Spawner>),
}

impl Clock {
    fn now(&self) -> Instant {
        match self {
            Self::System => Instant::now(),
            Self::Of(spawner) => spawner.now(),
        }
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        match self {
            Self::System => futures_timer::Delay::new(deadline - Instant::now()).boxed(),
            Self::Of(spawner) => spawner.sleep_until(deadline),
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl fmt::Debug for Throttle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.0.state.lock();
        f.debug_struct("Throttle")
            .field("in_flight", &state.limiter.in_flight())
            .field("waiting", &state.line.len())
            .finish()
    }
}
