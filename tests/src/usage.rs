//! What this process holds, as Linux reports it.

use std::fs;

/// What this process holds at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Resident memory, in bytes.
    pub memory: usize,
    /// The most resident memory so far, in bytes.
    pub peak_memory: usize,
    /// Open files, sockets included.
    pub files: usize,
    /// Threads.
    pub threads: usize,
}

impl Usage {
    /// Reads it from `/proc`, and panics where there is none.
    pub fn now() -> Self {
        let status = fs::read_to_string("/proc/self/status").expect("this is Linux");
        let field = |name: &str| -> usize {
            let value = status.lines().find_map(|line| line.strip_prefix(name));
            let number = value.and_then(|value| value.split_whitespace().next()?.parse().ok());
            number.expect("Linux reports this field")
        };
        Self {
            memory: field("VmRSS:") << 10,
            peak_memory: field("VmHWM:") << 10,
            files: fs::read_dir("/proc/self/fd")
                .expect("this is Linux")
                .count(),
            threads: field("Threads:"),
        }
    }
}
