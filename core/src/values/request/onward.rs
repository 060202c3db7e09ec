//! The same request at another URL, with no more than that URL may be trusted with.

use bytes::Bytes;
use http::Method;

use super::Request;
use crate::values::Response;

/// Going on to another URL.
impl Request {
    /// The request for a `url` that this one's `reply` gave, such as its next page.
    ///
    /// `url` is resolved against the reply's final URL. The method, headers, body and settings are
    /// this request's, but for its `Idempotency-Key`, which would only bring the same reply again.
    /// If a redirect turned this one into a GET, so is the next.
    ///
    /// It [leaves the origin](Self::leave_origin) if `url` is on another, or the reply came by way
    /// of one. It is [invalid](Self::invalid) if that would take a body there, which may hold a
    /// credential, or if `url` is not an http or https one.
    ///
    /// ```
    /// use reqflow_core::{Request, Response, http};
    ///
    /// let first = Request::get("https://api.example/issues").bearer_auth("s3cret");
    /// let reply = Response::from(http::Response::new("")).with_url(first.url())?;
    ///
    /// assert!(!first.follow(&reply, "?page=2").has_left_origin());
    /// assert!(first.follow(&reply, "https://other.example/?page=2").has_left_origin());
    /// # Ok::<(), reqflow_core::Error>(())
    /// ```
    pub fn follow(&self, reply: &Response, url: &str) -> Self {
        let mut next = self.clone().with_url(reply.url()).with_url(url);
        if reply.detour().left_origin {
            next = next.leave_origin();
        }
        if reply.detour().turned_to_get {
            next.0.method = Method::GET;
            next = next
                .body(Bytes::new())
                .without(|name| name.starts_with("content-"));
        }
        let has_body = !next.body_bytes().is_empty() || next.details().upload.is_some();
        if has_body && next.has_left_origin() && !self.has_left_origin() {
            return next.invalid("it is on another origin, and the request has a body");
        }
        next.without(|name| name == "idempotency-key")
    }

    /// The same request to `url`, which is resolved against its own. If that is on another origin,
    /// it [leaves the origin](Self::leave_origin). A `user:password@` in `url` is ignored.
    pub fn with_url(mut self, url: &str) -> Self {
        let Ok(from) = &self.0.target else {
            return self;
        };
        match from.join(url) {
            Ok(to) => {
                let stays = to.same_origin(from);
                self.0.target = Ok(to);
                if stays { self } else { self.leave_origin() }
            }
            Err(reason) => self.invalid(reason),
        }
    }

    /// Sends it as if a redirect had led to another origin: with none of its own or its client's
    /// headers that could hold credentials, even those set later.
    ///
    /// That holds for every request that [follows](Self::follow) it, even back on the first origin,
    /// since another chose that URL.
    pub fn leave_origin(self) -> Self {
        self.with(|details| details.left_origin = true)
    }

    /// Whether it has [left the origin](Self::leave_origin). To take a chain up again later, store
    /// this with the URL.
    pub fn has_left_origin(&self) -> bool {
        self.details().left_origin
    }

    /// Whether both are valid, and go to one scheme, host and port.
    pub(crate) fn shares_origin(&self, other: &Self) -> bool {
        matches!((&self.0.target, &other.0.target), (Ok(own), Ok(other)) if own.same_origin(other))
    }

    fn without(mut self, is_unwanted: impl Fn(&str) -> bool) -> Self {
        let names = self
            .header_map()
            .keys()
            .filter(|name| is_unwanted(name.as_str()));
        for name in Vec::from_iter(names.cloned()) {
            self = self.with(|details| drop(details.headers.remove(name)));
        }
        self
    }
}
