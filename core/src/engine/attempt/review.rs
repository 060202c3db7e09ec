//! After an attempt: what it showed about its server, who hears of it, and whether it goes again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::{Ending, Failure, Runner};
use crate::engine::call::{Appeal, Call};
use crate::observers::Span;
use crate::policy::{Blame, Remedy, Report, Setbacks, Sign};
use crate::seams::Attempt;
use crate::values::{Error, Response};

/// What becomes of a request after an attempt.
pub(in crate::engine) enum Next {
    Done(Result<Response, Error>),
    /// It goes back to the scheduler, to wait this long.
    Again(Duration),
}

/// What follows a failure.
enum AfterFailure {
    GiveUp,
    /// The server's trouble has outlasted this request's patience.
    Postpone,
    Wait(Duration),
    /// It fails, unless other requests show that it was not to blame.
    Appeal(Appeal),
}

impl Failure {
    /// The rule that nothing runs twice by accident. No retry policy can overrule it.
    fn is_safe_to_repeat(&self, call: &Call) -> bool {
        let ran = self.error.may_have_run() || (call.hop.is_redirected() && call.may_have_run);
        !ran || call.hop_is_idempotent() || self.remedy == Remedy::RetryAnyway
    }
}

impl Runner {
    /// Also gives the attempt's report, unless the scheduler has had it: what follows a failure
    /// depends on whose fault it was.
    pub(in crate::engine) fn review(
        &mut self,
        call: &mut Call,
        ending: Ending,
        now: Instant,
    ) -> (Next, Option<Report>) {
        self.record(call, &ending, now);
        let failure = match ending {
            Ending::Accepted(response) => {
                let report = self.report(call, Sign::Fine);
                return (Next::Done(Ok(response)), Some(report));
            }
            Ending::Redirected(_) => {
                let report = self.report(call, Sign::Fine);
                return (Next::Again(Duration::ZERO), Some(report));
            }
            Ending::Failed(failure) => failure,
        };
        let sign = match (self.seen.reading, self.seen.status) {
            (Some(reading), _) => reading.sign,
            (None, Some(_)) => Sign::Fine,
            (None, None) => Sign::without_reply(failure.error.kind(), failure.remedy),
        };
        let mut report = self.report(call, sign);
        report.is_repeatable = failure.is_safe_to_repeat(call);
        report.wait = failure.error.retry_after();
        report.words = failure.error.to_string();
        report
            .words
            .extend(self.seen.quote.take().map(|quote| format!(": {quote}")));
        call.setback = Some((sign, now));
        let blame = self
            .engine
            .with_time(now, |s| s.report_failure(self.worker, &report, call));

        let decision = || self.after_failure(&failure, call, sign, blame, now);
        let (decision, error) = (catch_unwind(AssertUnwindSafe(decision)), failure.error);
        let wait = match decision {
            Err(panic) => {
                let error = Error::panicked("the retry policy", &*panic);
                return (Next::Done(Err(error)), None);
            }
            Ok(AfterFailure::GiveUp) => return (Next::Done(Err(error)), None),
            Ok(AfterFailure::Postpone) => {
                return (
                    Next::Done(Err(error.with_message(report.words).postponed())),
                    None,
                );
            }
            Ok(AfterFailure::Wait(wait)) => wait,
            Ok(AfterFailure::Appeal(appeal)) => {
                call.appeal = Some(appeal);
                Appeal::INTERVAL.max(error.retry_after().unwrap_or_default())
            }
        };
        call.last_error = Some(error);
        (Next::Again(wait), None)
    }

    /// The report of an attempt that has ended with that sign, or of one that never began.
    #[inline]
    pub(in crate::engine) fn report(&mut self, call: &Call, sign: Sign) -> Report {
        let credentials = call.credentials(&self.engine.settings.headers);
        let admitted = self.admission.admitted;
        let sent = self.seen.written.max(self.exchange.connected_at());
        Report {
            sign,
            request: call.id.0,
            passed_over: call.setbacks.passed_over,
            has_failed: call.setbacks.has_used_retry() && sign == Sign::Unavailable,
            is_repeatable: false,
            is_new_witness: call.is_witness && call.attempts == 1,
            denied: sign.is_denial().then(|| credentials.fingerprint()),
            sent: sent.map_or(admitted, |sent| sent.max(admitted)),
            wait: None,
            stated: std::mem::take(&mut self.seen.stated),
            cost: self.seen.cost.take(),
            words: String::new(),
        }
    }

    /// Adds an attempt to its call's history, and tells the observers.
    fn record(&mut self, call: &mut Call, ending: &Ending, now: Instant) {
        let error = match ending {
            Ending::Failed(failure) => Some(&failure.error),
            _ => None,
        };
        let (method, url) = match ending {
            Ending::Redirected(from) => (&from.0, &from.1),
            _ => (call.hop.method(&call.request), call.hop.url()),
        };
        let admitted = self.admission.admitted;
        let attempt = Attempt {
            request: &call.request,
            method,
            url: url.as_str(),
            host: url.host(),
            number: call.attempts,
            status: self.seen.status,
            error,
            may_have_run: error.map_or_else(|| self.seen.may_have_run(), Error::may_have_run),
            duration: now - admitted,
            connect: self.exchange.connected_at().map(|at| at - admitted),
            bytes_sent: self.seen.bytes_sent,
            bytes_received: self.seen.bytes_received,
            is_vouched_for: matches!(ending, Ending::Failed(failure) if failure.remedy == Remedy::RetryAnyway),
        };
        let span = std::mem::replace(&mut self.span, Span::none());
        span.record(&attempt);
        span.in_scope(|| {
            self.engine
                .tell(&call.mailbox, |observer| observer.attempt(&attempt))
        });
        call.in_flight += attempt.duration;
        call.may_have_run |= attempt.may_have_run;
    }

    fn after_failure(
        &self,
        failure: &Failure,
        call: &mut Call,
        sign: Sign,
        blame: Blame,
        now: Instant,
    ) -> AfterFailure {
        let (Failure { error, remedy }, settings) = (failure, &self.engine.settings);
        if call.is_witness {
            // Long enough for other requests to probe too, in case this one has gone for good.
            return AfterFailure::Wait(Duration::from_millis(250) + (now - call.taken) / 4);
        }
        if !failure.is_safe_to_repeat(call) {
            return AfterFailure::GiveUp;
        }
        let own_retry = call.request.details().retry.as_ref();
        let retry = own_retry.unwrap_or(&settings.retry);
        let may_retry = retry.retries > 0 && *remedy != Remedy::Stop;
        // Drawn from the clock, so that it is the same in every run on a virtual one.
        let seed = (now - self.engine.started).as_nanos() as u64 ^ call.id.0.rotate_left(32);
        let jitter = fastrand::Rng::with_seed(seed).f64();
        let asked = error.retry_after().unwrap_or_default();
        let fits = asked <= settings.patience;

        // It waits in line, where it is postponed with the rest.
        if sign.is_denial() && blame == Blame::Trouble {
            return AfterFailure::Wait(Duration::ZERO);
        }
        if *remedy == Remedy::Resend && call.setbacks.resend() {
            // A request that was never delivered does not count as an attempt.
            call.attempts -= 1;
            return AfterFailure::Wait(Duration::ZERO);
        }
        if *remedy == Remedy::Refetch {
            return AfterFailure::Wait(Duration::ZERO);
        }
        call.setbacks.passed_over += u32::from(blame == Blame::Limit);
        let setbacks = call.setbacks.count();
        let wait = match (&retry.rule, remedy) {
            (Some(_), Remedy::Stop) => None,
            (Some(rule), _) => match rule(setbacks, error) {
                Some(wait) => Some(wait),
                None if sign.is_denial() => None,
                None => return AfterFailure::GiveUp,
            },
            _ if !may_retry => None,
            (None, Remedy::Continue) => {
                call.setbacks.forgive();
                Some(Duration::ZERO)
            }
            _ if blame >= Blame::Limit && fits => Some(Setbacks::excuse(retry, jitter)),
            (None, Remedy::SlowDown) => {
                let wait = call
                    .setbacks
                    .refuse(retry, asked, settings.patience, jitter);
                return wait.map_or(AfterFailure::Postpone, AfterFailure::Wait);
            }
            (None, Remedy::None) => None,
            (None, _) => call.setbacks.fail(retry, jitter),
        };
        match wait {
            Some(wait) if fits => AfterFailure::Wait(wait.max(asked)),
            Some(_) => AfterFailure::Postpone,
            None if blame == Blame::Request || !fits => AfterFailure::GiveUp,
            None if may_retry => AfterFailure::Appeal(Appeal::MayProbe),
            None if sign.is_denial() => AfterFailure::Appeal(Appeal::OnlyWaits),
            None => AfterFailure::GiveUp,
        }
    }
}
