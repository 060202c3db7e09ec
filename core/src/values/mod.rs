//! Plain values: what goes in, what comes out, and the limits in between.

mod chain;
#[cfg(feature = "charset")]
mod charset;
mod convert;
mod data;
mod error;
#[cfg(feature = "file-sink")]
mod file_sink;
mod limits;
mod link;
mod multipart;
mod outcome;
mod rate;
mod request;
mod response;
mod retry;
mod sink;
mod time;
mod upload;
mod url;

pub use self::url::{Host, redact};
pub use chain::Chain;
pub use error::{BatchError, BoxError, Error, ErrorKind};
#[cfg(feature = "file-sink")]
pub use file_sink::FileSink;
pub use limits::{Bottleneck, Level, Limits, Scope};
pub use multipart::{Multipart, Part};
pub use outcome::Outcome;
pub use rate::{ParseRateError, Rate};
pub use request::{Priority, Request};
pub use response::{Response, Verdict};
pub use retry::Retry;
pub use sink::{Partial, Sink, SinkWriter};
pub use time::parse_duration;
pub use upload::Upload;

pub(crate) use self::url::{Url, escape};
pub(crate) use data::Data;
pub(crate) use request::{Destination, parse_header};
pub(crate) use response::{Classifier, CostReader, Detour};
pub(crate) use time::later;
pub(crate) use upload::{Chunks, Source};
