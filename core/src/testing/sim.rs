//! A runtime with one thread and a virtual clock.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::client::{Client, ClientBuilder};
use crate::seams::{Spawner, Transport};
use crate::values::later;

/// A deterministic [`Spawner`]. Its clock stands still while any task can run, then jumps to the
/// next timer, so an hour of waiting takes no time and every run is the same.
///
/// Tasks, blocking work included, run only inside [`run`](Self::run). Dropping the `Sim` that
/// [`new`](Self::new) returned shuts the runtime down; its clones are mere handles.
///
/// ```
/// use std::time::Duration;
/// use reqflow_core::testing::{Mock, Reply, Sim};
/// use reqflow_core::{ErrorKind, Request};
///
/// let sim = Sim::new();
/// let client = sim.client(&Mock::new().on("https://", [Reply::hang()]));
///
/// let error = sim.run(client.send(Request::post("https://api.test/"))).unwrap_err();
/// assert_eq!((error.kind(), sim.elapsed()), (ErrorKind::Timeout, Duration::from_secs(600)));
/// ```
pub struct Sim {
    world: Arc<Mutex<World>>,
    owner: bool,
}

struct World {
    started: Instant,
    now: Instant,
    last_id: u64,
    tasks: BTreeMap<u64, BoxFuture<'static, ()>>,
    woken: VecDeque<u64>,
    timers: BTreeMap<(Instant, u64), Waker>,
    shut_down: bool,
}

impl World {
    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

impl Sim {
    /// A runtime with no tasks, whose clock has not moved yet.
    pub fn new() -> Self {
        let now = Instant::now();
        let world = World {
            started: now,
            now,
            last_id: 0,
            tasks: BTreeMap::new(),
            woken: VecDeque::new(),
            timers: BTreeMap::new(),
            shut_down: false,
        };
        Self {
            world: Arc::new(Mutex::new(world)),
            owner: true,
        }
    }

    /// A client with default settings that runs here and sends to `server`, such as a
    /// [`Mock`](super::Mock).
    pub fn client(&self, server: &(impl Transport + Clone)) -> Client {
        self.builder(server)
            .build()
            .expect("the default settings are valid")
    }

    /// A builder of a client that runs here and sends to `server`.
    pub fn builder(&self, server: &(impl Transport + Clone)) -> ClientBuilder {
        Client::builder(server.clone(), self.clone()).audited()
    }

    /// Runs `future` to its end, then lets the other tasks do what they can without time passing.
    ///
    /// # Panics
    ///
    /// If `future` can never finish, because no task can run and no timer is set.
    pub fn run<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        let main = self.world.lock().new_id();
        self.waker(main).wake();
        let mut output = None;
        loop {
            let next = self.world.lock().woken.pop_front();
            match next {
                Some(id) if id == main && output.is_none() => {
                    if let Poll::Ready(value) = future
                        .as_mut()
                        .poll(&mut Context::from_waker(&self.waker(id)))
                    {
                        output = Some(value);
                    }
                }
                Some(id) => self.poll_task(id),
                None => match output.take() {
                    Some(value) => return value,
                    None => self.skip_to_next_timer(),
                },
            }
        }
    }

    /// Completes when `duration` has passed on the virtual clock.
    pub fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.sleep_until(later(self.now(), duration))
    }

    /// How far the virtual clock has moved.
    pub fn elapsed(&self) -> Duration {
        let world = self.world.lock();
        world.now - world.started
    }

    /// How many spawned tasks have not ended.
    pub fn tasks(&self) -> usize {
        self.world.lock().tasks.len()
    }

    /// Drops every task, and any that is spawned later, as a real runtime does when it ends.
    pub fn shut_down(&self) {
        let tasks = {
            let mut world = self.world.lock();
            world.shut_down = true;
            std::mem::take(&mut world.tasks)
        };
        drop(tasks);
    }

    fn poll_task(&self, id: u64) {
        let Some(mut task) = self.world.lock().tasks.remove(&id) else {
            return;
        };
        if task
            .as_mut()
            .poll(&mut Context::from_waker(&self.waker(id)))
            .is_pending()
        {
            self.keep(id, task);
        }
    }

    fn keep(&self, id: u64, task: BoxFuture<'static, ()>) {
        let mut world = self.world.lock();
        if !world.shut_down {
            world.tasks.insert(id, task);
        }
    }

    fn skip_to_next_timer(&self) {
        let mut world = self.world.lock();
        let next = world.timers.pop_first();
        let ((due, _), waker) = next.expect("stuck: no task can run and no timer is set");
        world.now = world.now.max(due);
        drop(world);
        waker.wake();
    }

    fn waker(&self, id: u64) -> Waker {
        Arc::new(TaskWaker {
            world: Arc::downgrade(&self.world),
            id,
        })
        .into()
    }
}

impl Spawner for Sim {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        let id = self.world.lock().new_id();
        self.keep(id, task);
        self.waker(id).wake();
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.spawn(Box::pin(async { work() }));
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        let key = (deadline, self.world.lock().new_id());
        Box::pin(Sleep {
            world: self.world.clone(),
            key,
        })
    }

    fn now(&self) -> Instant {
        self.world.lock().now
    }
}

struct TaskWaker {
    world: Weak<Mutex<World>>,
    id: u64,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        if let Some(world) = self.world.upgrade() {
            world.lock().woken.push_back(self.id);
        }
    }
}

struct Sleep {
    world: Arc<Mutex<World>>,
    key: (Instant, u64),
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut world = self.world.lock();
        if world.now >= self.key.0 {
            return Poll::Ready(());
        }
        world.timers.insert(self.key, cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.world.lock().timers.remove(&self.key);
    }
}

impl Default for Sim {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for Sim {
    fn clone(&self) -> Self {
        Self {
            world: self.world.clone(),
            owner: false,
        }
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        if self.owner {
            self.shut_down();
        }
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sim")
            .field("elapsed", &self.elapsed())
            .finish_non_exhaustive()
    }
}
