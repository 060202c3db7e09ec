//! Ctrl-C and SIGTERM.

use std::io;

/// Calls `stop` at the first Ctrl-C or SIGTERM, and exits at the next.
#[cfg(unix)]
pub(crate) fn watch(stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    use std::thread;
    use std::time::{Duration, Instant};

    use signal_hook::consts::{SIGINT, SIGTERM};

    /// `timeout` and some schedulers signal both the process and its group, for one stop.
    const SAME_STOP: Duration = Duration::from_secs(1);

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new()
        .name("signals".into())
        .spawn(move || {
            signals.forever().next();
            let first = Instant::now();
            // On a thread of its own, since standard error can block.
            thread::spawn(stop);
            signals.forever().find(|_| first.elapsed() >= SAME_STOP);
            signal_hook::low_level::exit(crate::run::Exit::Interrupted as i32)
        })?;
    Ok(())
}

/// Ctrl-C ends the process at once, which the journal allows for.
#[cfg(not(unix))]
pub(crate) fn watch(_stop: impl FnOnce()) -> io::Result<()> {
    Ok(())
}
