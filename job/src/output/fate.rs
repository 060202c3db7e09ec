//! What a finished row means for a later run.

use reqflow_core::{Error, ErrorKind};

use super::Record;
use crate::restart::{Fate, Stored};
use crate::row::Journalled;

impl Record<'_> {
    /// The journal's entry for this record, written as `text`.
    pub(crate) fn stored(&self, text: &[u8]) -> Stored {
        Stored::new(self.row.id, self.fate(), text)
    }

    pub(crate) fn fate(&self) -> Fate {
        let row = self.row;
        let only_once = row.interrupted
            || (row.idempotency_key.is_some() || !self.request.is_idempotent())
                && match *row.journalled.lock() {
                    Journalled::Nothing => self.may_have_run(),
                    Journalled::Cleared => false,
                    Journalled::Sending | Journalled::MayHaveRun | Journalled::Kept => true,
                };
        match (self.error, only_once) {
            (None, false) => Fate::Succeeded,
            (None, true) => Fate::SucceededOnce,
            (Some(_), true) => Fate::Unknown,
            (Some(error), false) if !self.has_run && reached_no_server(error) => Fate::Unsent,
            (Some(_), false) => Fate::Failed,
        }
    }

    /// Whether the row gets no record, because the run stopped and a later one can do it.
    pub(crate) fn is_left_for_later(&self) -> bool {
        let is_cut_off =
            |error: &Error| error.kind() == ErrorKind::Cancelled || is_disk_full(error);
        self.error.is_some_and(is_cut_off) && self.is_safe_to_repeat()
    }

    /// Whether it was given up only because of its server's trouble. With a journal it then gets no
    /// record either.
    pub(crate) fn is_postponed(&self) -> bool {
        self.error.is_some_and(Error::is_postponed) && self.is_safe_to_repeat()
    }

    pub(crate) fn is_safe_to_repeat(&self) -> bool {
        self.request.is_idempotent() || !self.fate().is_unrepeatable()
    }
}

/// Whether the request was fit to send, and was either never sent or only refused or denied.
fn reached_no_server(error: &Error) -> bool {
    let is_unanswered = error.response().is_none()
        || matches!(error.kind(), ErrorKind::Throttled | ErrorKind::Denied);
    is_unanswered && !error.may_have_run() && error.kind() != ErrorKind::InvalidRequest
}

/// Whether a body could not be saved for a reason that will fail every other body too.
pub(crate) fn is_disk_full(error: &Error) -> bool {
    use std::error::Error as _;
    use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let cause = || {
        error
            .source()?
            .downcast_ref::<std::io::Error>()
            .map(std::io::Error::kind)
    };
    error.kind() == ErrorKind::Sink
        && matches!(
            cause(),
            Some(StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem)
        )
}
