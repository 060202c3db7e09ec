//! A chain of pages, each of which leads to the next.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::stream::{FusedStream, Stream};

use super::{Client, Single};
use crate::engine::Mailbox;
use crate::values::{Chain, Error, Request, Response};

impl Client {
    /// The pages of a chain that starts at `first`, each fetched when it is asked for.
    ///
    /// `next` is given each request and its reply, and gives the request for the next page, or
    /// `None` at the end. An error, its own or a request's, is the stream's last item. The rules of
    /// a [`Chain`] apply: a request that repeats is an error, and one to another origin gets no
    /// credentials.
    ///
    /// ```
    /// # use reqflow_core::testing::{Mock, Reply, Sim};
    /// use reqflow_core::StreamExt;
    ///
    /// # let sim = Sim::new();
    /// # let replies = [Reply::ok("[1, 2]").header("link", "<?page=2>; rel=next"), Reply::ok("[3]")];
    /// # let client = sim.client(&Mock::new().on("https://", replies));
    /// # sim.run(async {
    /// let mut pages = client.pages("https://api.example/numbers", |request, reply| {
    ///     Ok(reply.link("next")?.map(|url| request.follow(reply, &url)))
    /// });
    /// let mut numbers = Vec::new();
    /// while let Some(page) = pages.next().await {
    ///     numbers.extend(page?.json::<Vec<u32>>()?);
    /// }
    /// assert_eq!(numbers, [1, 2, 3]);
    /// # Ok::<(), reqflow_core::Error>(())
    /// # }).unwrap();
    /// ```
    pub fn pages<F>(&self, first: impl Into<Request>, next: F) -> Pages<F>
    where
        F: FnMut(&Request, &Response) -> Result<Option<Request>, Error>,
    {
        Pages {
            client: self.clone(),
            next,
            chain: Some(Ok(Chain::new(first.into()))),
            sent: None,
        }
    }
}

/// The replies of a chain of pages, from [`Client::pages`]. Dropping it cancels the page in flight.
#[must_use = "a stream does nothing unless it is polled"]
pub struct Pages<F> {
    client: Client,
    next: F,
    /// What the next item comes from: a request, or an error that waited for its page to be taken.
    chain: Option<Result<Chain, Error>>,
    sent: Option<Single>,
}

// The closure is only ever called, never pinned.
impl<F> Unpin for Pages<F> {}

impl<F> Stream for Pages<F>
where
    F: FnMut(&Request, &Response) -> Result<Option<Request>, Error>,
{
    type Item = Result<Response, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let Some(Ok(chain)) = &mut this.chain else {
            return Poll::Ready(this.chain.take().and_then(Result::err).map(Err));
        };
        let send = || Single::submit(&this.client, Mailbox::single(), chain.request().clone());
        let page = ready!(this.sent.get_or_insert_with(send).poll_result(cx));
        this.sent = None;
        let next = page.as_ref().ok();
        match next.and_then(|reply| (this.next)(chain.request(), reply).transpose()) {
            None => this.chain = None,
            Some(next) => {
                if let Err(error) = next.and_then(|next| chain.advance(next)) {
                    this.chain = Some(Err(error));
                }
            }
        }
        Poll::Ready(Some(page))
    }
}

impl<F> FusedStream for Pages<F>
where
    Self: Stream,
{
    fn is_terminated(&self) -> bool {
        self.chain.is_none()
    }
}

impl<F> fmt::Debug for Pages<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pages")
            .field("chain", &self.chain)
            .finish_non_exhaustive()
    }
}
