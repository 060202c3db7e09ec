//! The `Link` header, as RFC 8288 has it.

use http::header::LINK;

use super::{Error, ErrorKind, Response, escape};

impl Response {
    /// The URL of the first link of this relation in the `Link` headers, such as the `"next"` page.
    /// It is resolved against the [final URL](Self::url).
    ///
    /// A link that names the relation and cannot be read is a [`Redirect`](ErrorKind::Redirect)
    /// error, so that a broken chain is not taken for one that has ended.
    ///
    /// ```
    /// use reqflow_core::{Response, http};
    ///
    /// let head = http::Response::builder().header("link", r#"<?page=2>; rel="next last""#);
    /// let reply = Response::from(head.body("")?).with_url("https://api.example/issues")?;
    ///
    /// assert_eq!(reply.link("next")?.unwrap(), "https://api.example/issues?page=2");
    /// assert_eq!(reply.link("prev")?, None);
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// ```
    pub fn link(&self, relation: &str) -> Result<Option<String>, Error> {
        let here = self.final_url();
        let is_about_this_reply = |link: &Link<'_>| {
            let anchor = link.parameter("anchor");
            anchor.is_none_or(|anchor| {
                !anchor.contains('#')
                    && here
                        .join(anchor)
                        .is_ok_and(|url| url.as_str() == self.url())
            })
        };
        let values = self.headers().get_all(LINK).iter();
        let values = Vec::from_iter(values.map(|value| escape(value.as_bytes())));
        let mut links = values
            .iter()
            .flat_map(|value| split(value, ','))
            .map(Link::parse);
        let Some(link) = links.find(|link| link.has(relation) && is_about_this_reply(link)) else {
            return Ok(None);
        };
        let target = link
            .target
            .ok_or_else(|| "its URL is not between < and >".into());
        match target.and_then(|target| here.join(target)) {
            Ok(url) => Ok(Some(url.as_str().into())),
            Err(why) => {
                let message = format!("cannot follow the \"{relation}\" link: {why}");
                let error = Error::new(ErrorKind::Redirect, message);
                Err(error.with_response(self.clone()).ran_if(true))
            }
        }
    }
}

/// One `<target>; name=value; name="value"`.
struct Link<'a> {
    target: Option<&'a str>,
    parameters: &'a str,
}

impl<'a> Link<'a> {
    fn parse(text: &'a str) -> Self {
        let bracketed = text.strip_prefix('<').and_then(|rest| rest.split_once('>'));
        Self {
            target: bracketed.map(|(target, _)| target),
            parameters: bracketed.map_or(text.trim_start_matches('<'), |(_, rest)| rest),
        }
    }

    /// The value of the first parameter of that name, since any later one is to be ignored.
    fn parameter(&self, wanted: &str) -> Option<&'a str> {
        let mut pairs = split(self.parameters, ';').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(name, _)| name.trim_end().eq_ignore_ascii_case(wanted))?;
        Some(value.trim_start().trim_matches(['"', '\'']))
    }

    fn has(&self, relation: &str) -> bool {
        let mut relations = self.parameter("rel").unwrap_or_default().split_whitespace();
        relations.any(|named| named.eq_ignore_ascii_case(relation))
    }
}

/// Splits at each `separator` that is outside quotes and angle brackets, and trims the pieces.
fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    #[derive(Clone, Copy, PartialEq)]
    enum Place {
        Outside,
        Brackets,
        Quotes,
        Escape,
    }
    let mut place = Place::Outside;
    let separates = move |next| {
        place = match (place, next) {
            (Place::Outside, '<') => Place::Brackets,
            (Place::Outside, '"') | (Place::Escape, _) => Place::Quotes,
            (Place::Quotes, '\\') => Place::Escape,
            (Place::Brackets, '>') | (Place::Quotes, '"') => Place::Outside,
            _ => place,
        };
        place == Place::Outside && next == separator
    };
    text.split(separates).map(str::trim)
}
