//! The `reqflow` command: one request for each row of a file, and one record for each request.
//!
//! The work is [`reqflow::job`]'s. Here are its flags, its terminal and its signals. [`main`] is the
//! whole command. An [`Invocation`] runs the same options for another [`Frontend`], as the Python
//! package does.

mod console;
mod options;
mod report;
mod run;
mod settings;
mod signals;
mod terminal;

#[cfg(not(any(feature = "tokio", feature = "smol")))]
compile_error!("reqflow-cli needs a runtime: turn on its `tokio` or `smol` feature");

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::Result;
use reqflow::job::Source;

pub use console::{Frontend, Snapshot};
use options::BRIEF;
pub use run::{Exit, Invocation};
use terminal::Terminal;

/// Does what `arguments`, which start with the program's name, tell the command to. It takes over
/// the process's signals, and may end the process itself.
pub fn main(arguments: &[OsString]) -> Exit {
    try_main(arguments).unwrap_or_else(|error| match error.downcast::<clap::Error>() {
        Ok(usage) => usage.exit(),
        Err(error) => {
            terminal::tell(format_args!("{error:#}"));
            Exit::CouldNotRun
        }
    })
}

fn try_main(arguments: &[OsString]) -> Result<Exit> {
    let invocation = Invocation::parse(arguments)?;
    let options = &invocation.0;
    let mut text = Vec::new();
    if let Some(shell) = options.completions {
        clap_complete::generate(shell, &mut Invocation::command(), "reqflow", &mut text);
    } else if options.brief {
        text.extend(BRIEF.bytes());
    } else if options.man {
        clap_mangen::Man::new(Invocation::command()).render(&mut text)?;
    } else if options.inputs.is_empty() && io::stdin().is_terminal() {
        io::stdout().write_all(BRIEF.as_bytes())?;
        return Ok(Exit::CouldNotRun);
    } else {
        // Catching this turns a file that reaches its size limit into an ordinary failed write.
        #[cfg(unix)]
        signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
        let terminal = Arc::new(Terminal::new(options.output.quiet));
        return invocation.run(Source::named(&options.inputs)?, terminal);
    }
    match io::stdout().write_all(&text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Exit::Succeeded),
    }
}
