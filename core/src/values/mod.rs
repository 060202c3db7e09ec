//! Plain values: what goes in, what comes out, and the limits in between.

mod batch_error;
mod bottleneck;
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
mod redact;
mod request;
mod response;
mod retry;
mod sink;
mod time;
mod upload;
mod url;
mod verdict;

pub use self::url::Host;
pub use batch_error::BatchError;
pub use bottleneck::{Bottleneck, Level};
pub use chain::Chain;
pub use error::{BoxError, Error, ErrorKind};
#[cfg(feature = "file-sink")]
pub use file_sink::FileSink;
pub use limits::{Limits, Scope};
pub use multipart::{Multipart, Part};
pub use outcome::Outcome;
pub use rate::{ParseRateError, Rate};
pub use redact::redact;
pub use request::{Priority, Request};
pub use response::Response;
pub use retry::Retry;
pub use sink::{Partial, Sink, SinkWriter};
pub use time::parse_duration;
pub use upload::Upload;
pub use verdict::Verdict;

pub(crate) use self::url::{Url, escape};
pub(crate) use data::Data;
pub(crate) use request::{Destination, parse_header};
pub(crate) use response::{CostReader, Detour};
pub(crate) use time::later;
pub(crate) use upload::{Chunks, Source};
pub(crate) use verdict::Classifier;
