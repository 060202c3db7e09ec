//! Ruling on a reply: first by its head, then whole and with the caller's classifiers.

use super::receive::content_length;
use super::{Failure, Runner};
use crate::engine::call::Call;
use crate::policy::{Reading, Sign, Statement, quote};
use crate::values::{Destination, Error, ErrorKind, Response, Verdict};

/// The longest body that is read for what it says of the server, though the caller does not want it.
const MAX_ERROR_TEXT: u64 = 16 << 10;

impl Runner {
    /// Reads what a head says, which holds even if its body never comes.
    #[inline]
    pub(super) fn read_head(&mut self, call: &Call, head: &Response) {
        self.seen.status = Some(head.status());
        self.seen.stated = Statement::of(head.headers());
        self.seen.reading = (!head.status().is_success()).then(|| self.read(call, head));
        let sign = self.seen.reading.map_or(Sign::Fine, |reading| reading.sign);
        if sign != Sign::Fine || self.is_judged_by_body(call) {
            return;
        }
        if self.admission.wants_witness {
            self.witness = call.witness(false, self.admission.admitted);
        }
        if self.admission.is_probe {
            self.engine.with(|s| s.probe_answered(self.worker));
        }
    }

    /// Whether a classifier may yet find trouble behind a good head.
    #[inline]
    fn is_judged_by_body(&self, call: &Call) -> bool {
        let classifiers = [
            &call.request.details().classifier,
            &self.engine.settings.classifier,
        ];
        classifiers.into_iter().any(Option::is_some)
            && matches!(call.request.destination(), Destination::Memory)
            && call.pieces().is_none()
    }

    /// Whether the body may tell a spent quota from a passing refusal, or say what to do.
    pub(super) fn needs_error_text(&self, head: &Response) -> bool {
        let sign = self.seen.reading.map(|reading| reading.sign);
        matches!(sign, Some(Sign::Refusing | Sign::Denied))
            && content_length(head).is_none_or(|length| length <= MAX_ERROR_TEXT)
    }

    fn read(&self, call: &Call, reply: &Response) -> Reading {
        let credentials = call.credentials(&self.engine.settings.headers);
        let has_credentials = || credentials.values().next().is_some();
        let sent = call.request.header_map();
        Reading::of(reply, &self.seen.stated, sent, has_credentials)
    }

    /// Decides whether a whole, final reply is a success.
    pub(super) fn rule(&mut self, call: &Call, response: Response) -> Result<Response, Failure> {
        let (details, settings) = (call.request.details(), &self.engine.settings);
        self.seen.cost = details.true_cost.as_ref().and_then(|cost| cost(&response));
        let mut classifiers = [&details.classifier, &settings.classifier].into_iter();
        let verdict = classifiers.find_map(|classify| classify.as_ref()?(&response));
        let status = response.status();
        if verdict.map_or(status.is_success(), |verdict| verdict == Verdict::Accept) {
            self.seen.reading = None;
            let is_small = response.body().len() as u64 <= MAX_ERROR_TEXT;
            if self.admission.wants_witness && self.is_judged_by_body(call) && is_small {
                self.witness = call.witness(true, self.admission.admitted);
            }
            return Ok(response);
        }
        let reading = self.read(call, &response);
        let reading = verdict.map_or(reading, |verdict| reading.overruled(verdict));
        self.seen.reading = Some(reading);

        let kind = match reading.sign {
            Sign::Refusing => ErrorKind::Throttled,
            Sign::Spent => ErrorKind::Denied,
            Sign::Denied if status == 402 => ErrorKind::Denied,
            _ => ErrorKind::Status,
        };
        let mut message = format!("the server answered {}", status.as_u16());
        message.extend(status.canonical_reason().map(|reason| format!(" {reason}")));
        message.extend((reading.wait).map(|wait| format!(", and asks to wait {wait:?}")));
        if reading.sign != Sign::Fine {
            self.witness = None;
            self.seen.quote = quote(&response, call.credentials(&settings.headers));
        }
        let error = Error::new(kind, message).with_response(response);
        Err(Failure::new(error, reading.remedy))
    }
}
