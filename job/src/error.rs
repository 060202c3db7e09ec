//! Why a job could not start, or could not go on.

use std::fmt;

use crate::report::Report;

/// Why a job could not start, or could not go on. A row that fails is a record, and no error.
///
/// ```
/// use reqflow_job::{ErrorKind, Job, Settings, Source};
///
/// let settings = Settings { resume: true, ..Settings::default() };
/// let error = Job::new(Source::reader(&b"https://example.com/"[..]), settings).unwrap_err();
///
/// assert_eq!(error.kind(), ErrorKind::Settings);
/// assert_eq!(error.to_string(), "only a file can be resumed; name one with `output`");
/// ```
pub struct Error {
    kind: ErrorKind,
    cause: anyhow::Error,
    report: Option<Box<Report>>,
}

/// The part of a job that an [`Error`] concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The settings contradict each other, or would fail every row of this input.
    Settings,
    /// The rows cannot be read.
    Input,
    /// The output cannot be taken over: it is another job's, is in use, or cannot be resumed.
    Restart,
    /// Records cannot be written.
    Output,
    /// Records go to a pipe, and its reader has gone.
    OutputClosed,
    /// The disk that bodies are saved on is full or read-only.
    Save,
    /// The command that gives the token has failed.
    Token,
    /// A thread could not start, or the runtime has shut down.
    System,
}

impl ErrorKind {
    pub(crate) fn because(self, cause: impl Into<anyhow::Error>) -> Error {
        Error {
            kind: self,
            cause: cause.into(),
            report: None,
        }
    }
}

impl Error {
    /// The part of the job that it concerns.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What the run had done, if it had begun to send.
    pub fn report(&self) -> Option<&Report> {
        self.report.as_deref()
    }

    pub(crate) fn after(mut self, report: Report) -> Self {
        self.report = Some(Box::new(report));
        self
    }
}

/// The whole message, with its causes.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.cause)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind)
    }
}

impl std::error::Error for Error {}
