//! The summary as a file of JSON.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use reqflow::Latency;
use serde_json::{Value, json};

use super::{REASONS, Summary};

/// The file for `--summary`, opened before the run so that a bad path costs nothing.
pub(crate) struct SummaryFile(PathBuf);

impl SummaryFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let this = Self(path.into());
        File::options()
            .append(true)
            .create(true)
            .open(path)
            .with_context(|| this.failure())?;
        Ok(this)
    }

    pub(crate) fn write(self, summary: &Summary<'_>) -> Result<()> {
        let text = format!("{:#}\n", summary.to_json());
        File::create(&self.0)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| self.failure())
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.0.display())
    }
}

impl Summary<'_> {
    fn to_json(&self) -> Value {
        let (report, stats) = (self.report, &self.stats);
        let (done, failed) = (report.done, report.failed);
        let times = |latency: &Latency| {
            let ms = |time: Duration| time.as_micros() as f64 / 1000.0;
            let [p50, p90, p99] = [50.0, 90.0, 99.0].map(|p| ms(latency.percentile(p)));
            json!({ "count": latency.count(), "p50": p50, "p90": p90, "p99": p99, "max": ms(latency.max()) })
        };
        let hosts = self
            .worst_hosts
            .iter()
            .map(|(host, failed)| json!({ "host": host, "failed": failed }));
        let reasons = report.reasons().into_iter().take(REASONS).map(
            |reason| json!({ "message": reason.words, "rows": reason.rows, "line": reason.line }),
        );
        json!({
            "version": 1,
            "complete": report.is_complete,
            "seconds": report.elapsed.as_secs_f64(),
            "rows": done,
            "ok": done - failed,
            "failed": failed,
            "postponed": report.postponed.iter().map(|postponed| postponed.rows).sum::<u64>(),
            "earlier": { "rows": report.earlier, "failed": report.earlier_failed },
            "pages": report.pages,
            "items": report.items,
            "repeated": report.repeated,
            "cost": report.cost.map(|cost| json!({ "run": cost.run, "total": cost.total, "budget": cost.budget })),
            "statuses": report.statuses,
            "errors": report.errors,
            "reasons": reasons.collect::<Value>(),
            "attempts": stats.attempts,
            "retries": stats.retries,
            "throttled": stats.throttled,
            "bytes_sent": stats.bytes_sent,
            "bytes_received": stats.bytes_received,
            "connect_ms": times(&stats.connect_time),
            "reply_ms": times(&stats.reply_time),
            "worst_hosts": hosts.collect::<Value>(),
            "held_by": self.held_back().map(|(name, _, share)| json!({ "limit": name, "share": share })),
        })
    }
}
