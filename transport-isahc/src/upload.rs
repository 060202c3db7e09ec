//! A request's body as a reader, whose first read shows that the request is about to leave.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures_util::TryStreamExt;
use futures_util::io::{AsyncRead, Cursor};
use futures_util::task::AtomicWaker;
use isahc::AsyncBody;
use reqflow_core::{Exchange, RequestBody};

use crate::offload;

/// Prepares `body` for isahc.
pub(crate) fn watch(body: RequestBody, exchange: &Exchange) -> (AsyncBody, Progress<'_>) {
    if body.length() == Some(0) {
        let start = None;
        return (AsyncBody::empty(), Progress { start, exchange });
    }
    let (length, start) = (body.length(), Arc::<Start>::default());
    let reader = Reader {
        rest: match body.as_bytes() {
            Some(whole) => Box::pin(Cursor::new(whole.clone())),
            None => Box::pin(offload::chunks(body, exchange.spawner().clone()).into_async_read()),
        },
        start: start.clone(),
    };
    let body = match length {
        Some(length) => AsyncBody::from_reader_sized(reader, length),
        None => AsyncBody::from_reader(reader),
    };
    let start = Some(start);
    (body, Progress { start, exchange })
}

/// A race between libcurl's first read and the caller giving up. Either the exchange learns that
/// the request was written, or it never will be.
#[derive(Default)]
struct Start {
    has_begun: OnceLock<bool>,
    task: AtomicWaker,
}

struct Reader {
    rest: Pin<Box<dyn AsyncRead + Send + Sync>>,
    start: Arc<Start>,
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        if self.start.has_begun.set(true).is_ok() {
            self.start.task.wake();
        } else if self.start.has_begun.get() == Some(&false) {
            return Poll::Ready(Err(io::Error::other("the request was given up")));
        }
        self.rest.as_mut().poll_read(cx, buffer)
    }
}

/// Tells an exchange when its body is first read. Once it is dropped, no read is the first.
pub(crate) struct Progress<'a> {
    start: Option<Arc<Start>>,
    exchange: &'a Exchange,
}

impl Progress<'_> {
    pub(crate) async fn during<T>(self, sending: impl Future<Output = T>) -> T {
        let (mut sending, mut awaited) = (pin!(sending), self.start.as_deref());
        poll_fn(|cx| {
            if let Some(start) = awaited {
                start.task.register(cx.waker());
                if start.has_begun.get().is_some() {
                    self.exchange.writing();
                    awaited = None;
                }
            }
            sending.as_mut().poll(cx)
        })
        .await
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        if let Some(start) = &self.start
            && *start.has_begun.get_or_init(|| false)
        {
            self.exchange.writing();
        }
    }
}
