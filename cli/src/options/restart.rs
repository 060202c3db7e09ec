//! The options for going on from an earlier run, as they were typed.

use clap::Args;

#[derive(Args, Clone)]
pub(crate) struct RestartOptions {
    /// Do only the rows that have no record in the output yet
    #[arg(long)]
    pub resume: bool,
    /// Resume, and redo the failed rows that are safe to send again
    #[arg(long)]
    pub retry_failed: bool,
    /// Resume, and redo the failed rows that may have run; this can send them twice
    #[arg(long)]
    pub retry_unknown: bool,
    /// Resume, and ask again for each saved file; fetch those that have changed or are missing
    #[arg(long)]
    pub update: bool,
    /// Replace the output, and forget what was sent
    #[arg(long, conflicts_with_all = ["resume", "retry_failed", "retry_unknown"])]
    pub overwrite: bool,
}
