//! How one page leads to the next.

use std::fmt;
use std::num::NonZero;
use std::str::FromStr;

use super::values::named_pointer;
use crate::json::Pointer;

const FORMS: &str =
    "link, a pointer such as /next, a cursor such as after=/cursor, or a count such as page+1";

/// How one page leads to the next: `link`, `POINTER`, `NAME=POINTER` or `NAME+N`.
///
/// ```
/// # use reqflow_core::testing::{Mock, Reply};
/// use reqflow_job::{Job, Settings, Source};
///
/// let pages = [r#"{"items":[1,2],"cursor":"b"}"#, r#"{"items":[3],"cursor":null}"#];
/// let mock = Mock::new().on("https://api.example/", pages.map(Reply::ok));
/// # let client = reqflow_core::Client::builder(mock.clone(), reqflow_runtime_smol::Smol::new()).build().unwrap();
/// # smol::block_on(async {
/// let settings = Settings {
///     next: Some("after=/cursor".parse()?),
///     items: Some("/items".parse()?),
///     ..Settings::default()
/// };
/// let first = Source::reader(&b"https://api.example/issues"[..]);
/// let report = Job::new(first, settings)?.run(&client).await?;
///
/// assert_eq!((report.pages, report.items), (2, 3));
/// assert_eq!(mock.sent()[1].url, "https://api.example/issues?after=b");
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Next {
    pub(crate) way: Way,
    text: String,
}

#[derive(Clone, Debug)]
pub(crate) enum Way {
    /// The `Link` header has its URL.
    Link,
    Url(Pointer),
    /// The value at that place goes in the parameter of that name.
    Cursor(String, Pointer),
    /// The parameter of that name rises by that much.
    Count(String, NonZero<u32>),
}

impl Next {
    /// The parameter that differs from page to page.
    pub(crate) fn parameter(&self) -> Option<&str> {
        match &self.way {
            Way::Link | Way::Url(_) => None,
            Way::Cursor(name, _) | Way::Count(name, _) => Some(name),
        }
    }

    pub(crate) fn pointer(&self) -> Option<&Pointer> {
        match &self.way {
            Way::Link | Way::Count(..) => None,
            Way::Url(pointer) | Way::Cursor(_, pointer) => Some(pointer),
        }
    }

    pub(crate) fn counts(&self) -> bool {
        matches!(self.way, Way::Count(..))
    }
}

impl FromStr for Next {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let way = if text.eq_ignore_ascii_case("link") {
            Way::Link
        } else if text.starts_with('/') || text.starts_with("header:") {
            Way::Url(text.parse()?)
        } else if text.contains('=') {
            let (name, pointer) = named_pointer(text, FORMS)?;
            Way::Cursor(name, pointer)
        } else {
            let count = |(name, step): (&str, &str)| {
                let name = Some(name.trim()).filter(|name| !name.is_empty())?;
                Some(Way::Count(name.into(), step.trim().parse().ok()?))
            };
            let way = text.rsplit_once('+').and_then(count);
            way.ok_or_else(|| format!("write {FORMS}"))?
        };
        let text = text.into();
        Ok(Self { way, text })
    }
}

/// As it was written.
impl fmt::Display for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
