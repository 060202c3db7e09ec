//! Waking on time, without a timer for each request.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures_util::future::BoxFuture;

use super::Engine;
use crate::seams::Spawner;

/// A timer for a deadline that keeps moving.
///
/// A deadline that moves later costs nothing: the timer stays set for the old one, and is set
/// again only when that arrives. So a worker needs one timer a minute, not one a request.
#[derive(Default)]
pub(crate) struct Alarm(Option<(Instant, BoxFuture<'static, ()>)>);

impl Alarm {
    pub(crate) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        clock: &dyn Spawner,
        deadline: Instant,
    ) -> Poll<()> {
        loop {
            self.0.take_if(|(set_for, _)| *set_for > deadline);
            let (set_for, timer) = self
                .0
                .get_or_insert_with(|| (deadline, clock.sleep_until(deadline)));
            ready!(timer.as_mut().poll(cx));
            let arrived = *set_for == deadline;
            self.0 = None;
            if arrived {
                return Poll::Ready(());
            }
        }
    }
}

/// The task that runs the scheduler's timers, until the engine closes.
pub(super) fn keep_time(engine: Arc<Engine>) -> impl Future<Output = ()> {
    let engine = CloseOnDrop(engine);
    let mut alarm = Alarm::default();
    poll_fn(move |cx| {
        let CloseOnDrop(engine) = &engine;
        let Some(next) = ready!(engine.with(|scheduler| scheduler.poll_timers(cx.waker()))) else {
            return Poll::Ready(());
        };
        if alarm.poll(cx, &*engine.spawner, next).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    })
}

/// A runtime that shuts down drops its tasks. Nothing would run the waiting requests then.
struct CloseOnDrop(Arc<Engine>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}
