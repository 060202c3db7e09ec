//! The link between one transfer on libcurl's thread and the task that awaits it.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::Stream;
use parking_lot::Mutex;
use reqflow_core::{Body, Bytes, ErrorKind, Exchange, TransportError, http};

use crate::bell::Bell;

/// How much of a body may lie unread before libcurl is paused.
const MAX_UNREAD: usize = 256 * 1024;

pub(crate) fn open(bell: Bell) -> (Writer, Reader) {
    let state = Arc::<Mutex<State>>::default();
    let writer = Writer {
        state: state.clone(),
        news: false,
        paused: false,
    };
    (writer, Reader { state, bell })
}

#[derive(Default)]
struct State {
    connected: bool,
    writing: bool,
    head: Option<http::Response<()>>,
    unread: Vec<u8>,
    ended: bool,
    error: Option<TransportError>,
    /// Whether the reader's last poll found nothing.
    starved: bool,
    abandoned: bool,
    waker: Option<Waker>,
}

impl State {
    fn wait<T>(&mut self, cx: &Context<'_>) -> Poll<T> {
        self.starved = true;
        self.waker = Some(cx.waker().clone());
        Poll::Pending
    }

    fn report(&self, exchange: &Exchange) {
        if self.connected {
            exchange.connected();
        }
        if self.writing {
            exchange.writing();
        }
    }
}

/// libcurl's end of the link.
pub(crate) struct Writer {
    state: Arc<Mutex<State>>,
    news: bool,
    paused: bool,
}

/// What the reader wants done with its transfer.
pub(crate) enum Wish {
    Continue,
    Resume,
    Stop {
        /// It gave up while waiting for the server, as on a timeout.
        starved: bool,
    },
}

impl Writer {
    /// Asks leave to write the request, which is refused once the reader is gone.
    pub(crate) fn begin_writing(&mut self, connected: bool) -> bool {
        let mut state = self.state.lock();
        state.connected = connected;
        state.writing = !state.abandoned;
        self.news |= connected;
        state.writing
    }

    pub(crate) fn head(&mut self, head: http::Response<()>) {
        self.state.lock().head = Some(head);
        self.news = true;
    }

    /// Passes on part of the body, or returns false if it must wait for [`Wish::Resume`].
    pub(crate) fn chunk(&mut self, chunk: &[u8]) -> bool {
        let mut state = self.state.lock();
        self.paused = state.unread.len() >= MAX_UNREAD;
        if !self.paused {
            state.unread.extend_from_slice(chunk);
            self.news = true;
        }
        !self.paused
    }

    /// Wakes the reader if there is news. Doing so once per turn of libcurl, and not in each
    /// callback, lets a small reply cross in one piece.
    pub(crate) fn sync(&mut self) -> Wish {
        let mut state = self.state.lock();
        let wish = if state.abandoned {
            Wish::Stop {
                starved: state.starved,
            }
        } else if self.paused && state.unread.len() < MAX_UNREAD {
            self.paused = false;
            Wish::Resume
        } else {
            Wish::Continue
        };
        let waker = state.waker.take_if(|_| mem::take(&mut self.news));
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        wish
    }

    pub(crate) fn end(&mut self, result: Result<(), TransportError>) {
        let mut state = self.state.lock();
        (state.ended, state.error) = (true, result.err());
        drop(state);
        self.news = true;
        self.sync();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.state.lock().ended {
            let message = "libcurl dropped the transfer";
            self.end(Err(TransportError::new(ErrorKind::Connection, message)));
        }
    }
}

/// The task's end of the link: first the reply's head, then a stream of its body.
pub(crate) struct Reader {
    state: Arc<Mutex<State>>,
    bell: Bell,
}

impl Reader {
    pub(crate) async fn reply(
        self,
        exchange: &Exchange,
    ) -> Result<http::Response<Body>, TransportError> {
        let settle = Settle(&self, exchange);
        let head = poll_fn(|cx| self.poll_head(cx, exchange)).await;
        mem::forget(settle);
        Ok(head?.map(|()| self.into_body()))
    }

    fn poll_head(
        &self,
        cx: &Context<'_>,
        exchange: &Exchange,
    ) -> Poll<Result<http::Response<()>, TransportError>> {
        let mut state = self.state.lock();
        state.report(exchange);
        state.starved = false;
        match state.head.take() {
            Some(head) => Poll::Ready(Ok(head)),
            None => match state.error.take() {
                Some(error) => Poll::Ready(Err(error)),
                None => state.wait(cx),
            },
        }
    }

    fn into_body(self) -> Body {
        let mut state = self.state.lock();
        if state.ended && state.error.is_none() {
            return Bytes::from(mem::take(&mut state.unread)).into();
        }
        drop(state);
        Body::streaming(self)
    }
}

impl Stream for Reader {
    type Item = Result<Bytes, TransportError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut state = self.state.lock();
        state.starved = false;
        let chunk = mem::take(&mut state.unread);
        if chunk.len() >= MAX_UNREAD {
            self.bell.ring();
        }
        if !chunk.is_empty() {
            Poll::Ready(Some(Ok(chunk.into())))
        } else if state.ended {
            Poll::Ready(state.error.take().map(Err))
        } else {
            state.wait(cx)
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.state.lock();
        state.abandoned = true;
        if !state.ended {
            self.bell.ring();
        }
    }
}

/// Settles, when a wait for the head is given up, whether the request was written. Under the one
/// lock, either libcurl has had leave to write and the exchange learns so, or it never will.
struct Settle<'a>(&'a Reader, &'a Exchange);

impl Drop for Settle<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.abandoned = true;
        state.report(self.1);
    }
}
