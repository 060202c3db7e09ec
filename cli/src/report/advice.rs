//! What to run next.

use std::time::{Duration, SystemTime};

use jiff::ZonedDateTime;
use reqflow::ErrorKind;
use reqflow::job::{Postponed, Report};

use super::words::rows;
use crate::options::RestartOptions;

/// Sentences for the end of the summary. They name options and never repeat the command line,
/// which can hold credentials.
pub(super) fn next_steps(report: &Report, options: &RestartOptions) -> Vec<String> {
    let again = |option| again(option, options);
    let safe = report.earlier_failed + report.failed - report.unknown;
    let mut steps = Vec::new();
    if (options.retry_failed || options.retry_unknown) && report.done == 0 && report.is_complete {
        steps.push(format!(
            "Nothing was redone: {}.",
            match (report.has_failures(), options.retry_failed) {
                (false, _) => "no row has failed",
                (true, true) => "--retry-failed sends only what is safe to send again",
                (true, false) => "no failed row is in doubt",
            }
        ));
    }
    if !report.is_complete && report.postponed.is_empty() && !report.is_budget_spent {
        steps.push(match report.can_resume {
            true if options.overwrite => format!("Stopped early. To go on, {}.", again("--resume")),
            true => "Stopped early. Add --resume to go on.".into(),
            false => "Stopped early.".into(),
        });
    }
    if !report.can_retry {
        if report.has_failures() {
            steps.push(
                "With -o FILE, as jsonl or csv, --retry-failed could redo just the failed rows."
                    .into(),
            );
        }
        return steps;
    }
    if safe > 0 {
        steps.push(format!(
            "To redo the {} that failed and can safely go again, {}.",
            rows(safe),
            again("--retry-failed")
        ));
    }
    if report.unknown > 0 {
        steps.push(format!(
            "{} failed and may have run. Check with the server first; to send again, {}.",
            rows(report.unknown),
            again("--retry-unknown")
        ));
    }
    steps
}

/// Why rows were left for later, and what to do about each cause.
pub(crate) fn advice(report: &Report, options: &RestartOptions) -> Vec<String> {
    let explained = report.postponed.iter().map(|rows| explain(rows, options));
    let mut lines: Vec<_> = explained.flatten().collect();
    if report.is_budget_spent {
        lines.push("Rows are left: the next could take the job past its --budget.".into());
        if report.can_resume {
            lines.push(format!("Raise that, and {}.", again("--resume", options)));
        }
    }
    lines
}

/// What happened to these rows, and then what to do.
fn explain(postponed: &Postponed, options: &RestartOptions) -> [String; 2] {
    let remedy = match (postponed.until.and_then(clock_time), postponed.kind) {
        (Some(time), _) => format!("Come back at {time}"),
        (None, ErrorKind::Denied) => "Replace the key or renew its quota".into(),
        (None, _) => "Come back later, or give a longer --patience such as 1h".into(),
    };
    let Postponed { host, message, .. } = postponed;
    [
        format!(
            "{} left for later; at {host}, {message}",
            rows(postponed.rows)
        ),
        format!("{remedy}, and {}.", again("--resume", options)),
    ]
}

fn again(option: &str, options: &RestartOptions) -> String {
    match options.overwrite {
        true => format!("run the same command with {option} in place of --overwrite"),
        false => format!("run the same command with {option}"),
    }
}

/// The first whole minute from `time` on, in the local zone, with its date unless that is today.
fn clock_time(time: SystemTime) -> Option<String> {
    let time = ZonedDateTime::try_from(time.checked_add(Duration::from_secs(59))?).ok()?;
    let is_today = time.date() == ZonedDateTime::now().date();
    let format = if is_today {
        "%H:%M %Z"
    } else {
        "%H:%M %Z on %F"
    };
    Some(time.strftime(format).to_string())
}
