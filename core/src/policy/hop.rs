//! Redirects: where a request goes next, and what it may take along.

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use crate::values::{Detour, Error, ErrorKind, Request, Response, Url, escape, redact};

pub(crate) fn is_redirect(status: StatusCode, headers: &HeaderMap) -> bool {
    matches!(status.as_u16(), 301..=303 | 307 | 308) && headers.contains_key(header::LOCATION)
}

/// Adds a caller's headers to `headers`, replacing those of the same name.
pub(crate) fn merge_headers(headers: &mut HeaderMap, own: &HeaderMap) {
    if own.contains_key(header::RANGE) {
        // A range of a compressed body could not be decompressed.
        let identity = HeaderValue::from_static("identity");
        headers.insert(header::ACCEPT_ENCODING, identity);
    }
    // The transport frames the body. A length that disagreed would cut it or hang.
    let frames = |name| name == header::CONTENT_LENGTH || name == header::TRANSFER_ENCODING;
    let mut previous = None;
    for (name, value) in own.iter().filter(|&(name, _)| !frames(name)) {
        if previous.replace(name) == Some(name) {
            headers.append(name, value.clone());
        } else {
            headers.insert(name, value.clone());
        }
    }
}

/// Where a request's next attempt goes: its own URL, or the end of its redirects so far.
///
/// A retry repeats the hop that failed, never an earlier one that was already answered.
pub(crate) struct Hop {
    url: Url,
    trail: Option<Box<Trail>>,
}

#[derive(Default)]
struct Trail {
    detour: Detour,
    #[cfg(feature = "cookies")]
    cookies: super::cookies::Jar,
}

impl Hop {
    pub(crate) fn first(request: &Request, url: Url) -> Self {
        let mut hop = Self { url, trail: None };
        if request.has_left_origin() {
            hop.leave_origin();
        }
        hop
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    fn detour(&self) -> Detour {
        let trail = self.trail.as_ref();
        trail.map(|trail| trail.detour).unwrap_or_default()
    }

    pub(crate) fn is_redirected(&self) -> bool {
        self.redirects() > 0
    }

    pub(crate) fn redirects(&self) -> u32 {
        self.detour().redirects
    }

    pub(crate) fn left_origin(&self) -> bool {
        self.detour().left_origin
    }

    /// Withholds what another origin must not get, as if a redirect had led there.
    pub(crate) fn leave_origin(&mut self) {
        self.trail.get_or_insert_default().detour.left_origin = true;
    }

    pub(crate) fn turned_to_get(&self) -> bool {
        self.detour().turned_to_get
    }

    pub(crate) fn method<'a>(&self, request: &'a Request) -> &'a Method {
        if self.turned_to_get() {
            &Method::GET
        } else {
            request.method()
        }
    }

    pub(crate) fn body<'a>(&self, request: &'a Request) -> &'a Bytes {
        static NONE: Bytes = Bytes::new();
        if self.turned_to_get() {
            &NONE
        } else {
            request.body_bytes()
        }
    }

    /// What the transport is given for this hop. `defaults` are the client's headers.
    pub(crate) fn to_http(&self, request: &Request, defaults: &HeaderMap) -> http::Request<Bytes> {
        let mut wire = http::Request::new(self.body(request).clone());
        *wire.method_mut() = self.method(request).clone();
        *wire.uri_mut() = self.url.uri().clone();
        let headers = wire.headers_mut();
        headers.clone_from(defaults);
        merge_headers(headers, request.header_map());
        if let Some(trail) = &self.trail {
            let kept = headers.iter().filter(|(name, _)| trail.keeps(name));
            *headers = kept
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
            #[cfg(feature = "cookies")]
            trail.cookies.add_to(&self.url, headers);
        }
        wire
    }

    /// Parts this hop's `reply` from its body, which is yet to be read.
    pub(crate) fn response<B>(&self, reply: http::Response<B>) -> (Response, B) {
        let (head, body) = reply.into_parts();
        (Response::new(head, self.url.clone(), self.detour()), body)
    }

    /// Moves on to where a redirect points, as a browser would, unless a POST would be lost by it.
    pub(crate) fn follow(
        &mut self,
        request: &Request,
        status: StatusCode,
        headers: &HeaderMap,
        max_redirects: u32,
    ) -> Result<(), Error> {
        let refuse = |why| Error::new(ErrorKind::Redirect, why);
        if self.redirects() >= max_redirects {
            return Err(refuse(format!("more than {max_redirects} redirects")));
        }
        let location = headers
            .get(header::LOCATION)
            .map_or(&[][..], HeaderValue::as_bytes);
        let next = self
            .url
            .join(&escape(location))
            .map_err(|why| refuse(format!("cannot follow the redirect: {why}")))?;

        let method = self.method(request);
        let to_get = match status.as_u16() {
            301 | 302 => method == Method::POST,
            303 => method != Method::GET && method != Method::HEAD,
            _ => false,
        };
        // A 302 may answer a POST that has run, or say only that it went to the wrong address.
        let has_moved = status == StatusCode::MOVED_PERMANENTLY
            || status == StatusCode::FOUND && is_respelling(&self.url, &next);
        if to_get && has_moved {
            return Err(refuse(format!(
                "the server answered {status}, which would turn this POST into a GET; send it to {}",
                redact(next.as_str())
            )));
        }
        let trail = self.trail.get_or_insert_default();
        trail.detour.redirects += 1;
        trail.detour.turned_to_get |= to_get;
        trail.detour.left_origin |= !next.same_origin(&self.url);
        #[cfg(feature = "cookies")]
        trail.cookies.store(&self.url.to_parsed(), headers);
        self.url = next;
        Ok(())
    }
}

/// Whether two URLs differ, but only in scheme, port, `www.`, slashes, escapes or the path's case.
fn is_respelling(from: &Url, to: &Url) -> bool {
    let gist = |url: &Url| {
        let name = url.host().name.trim_end_matches('.');
        let segments = url.uri().path().split('/').filter(|part| !part.is_empty());
        let plain = |text| percent_decode_str(text).decode_utf8_lossy();
        (
            name.strip_prefix("www.").unwrap_or(name).to_owned(),
            Vec::from_iter(segments.map(|segment| plain(segment).to_lowercase())),
            plain(url.uri().query().unwrap_or_default()).into_owned(),
        )
    };
    from.as_str() != to.as_str() && gist(from) == gist(to)
}

impl Trail {
    fn keeps(&self, name: &HeaderName) -> bool {
        match name.as_str() {
            "user-agent" | "range" | "if-none-match" | "if-modified-since" => true,
            name if name == "accept" || name.starts_with("accept-") => true,
            name if name.starts_with("content-") || name == "idempotency-key" => {
                !self.detour.turned_to_get
            }
            _ => !self.detour.left_origin,
        }
    }
}
