//! The `reqflow` command.

use std::process::ExitCode;

/// Rows are made on one thread and dropped on another, and hyper takes a new 8 KiB buffer for each
/// reply. glibc's allocator is slow at both.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    ExitCode::from(reqflow_cli::main(&arguments) as u8)
}
