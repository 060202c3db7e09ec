//! Jobs, which run as the command runs them.

mod front;
mod rows;
mod run;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;

use clap::ArgAction;
use pyo3::prelude::*;
use reqflow::job::{self, ErrorKind, OutputFormat, printable};
use reqflow_cli::Invocation;

use crate::convert::invalid;
pub(crate) use run::Run;

pyo3::import_exception!(reqflow._values, JobError);

/// Does what the `reqflow` command does with `arguments`, and gives its exit status.
#[pyfunction]
pub(crate) fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| reqflow_cli::main(&arguments) as u8)
}

/// An option's id, long name, letter, the name of its value if it takes one, and whether it repeats.
type Description = (String, String, Option<char>, Option<String>, bool);

/// The command's options.
#[pyfunction]
pub(crate) fn options() -> Vec<Description> {
    let command = Invocation::command();
    let describe = |option: &clap::Arg| {
        let value_name = || option.get_value_names()?.first().map(ToString::to_string);
        let takes_value = option.get_action().takes_values();
        Some((
            option.get_id().to_string(),
            option.get_long()?.into(),
            option.get_short(),
            takes_value.then(|| value_name().unwrap_or_default()),
            matches!(option.get_action(), ArgAction::Append),
        ))
    };
    command.get_arguments().filter_map(describe).collect()
}

/// A job's options, checked as far as they can be without its rows.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Job(Arc<Invocation>);

#[pymethods]
impl Job {
    #[new]
    fn new(arguments: Vec<OsString>, is_table: bool) -> PyResult<Self> {
        let invocation = Invocation::parse(&arguments).map_err(exception)?;
        Ok(Self(invocation.rows_are_data(is_table).into()))
    }

    /// The file that the records go to, unless they come as events.
    #[getter]
    fn output(&self) -> Option<&Path> {
        self.0.output()
    }

    /// The format of the records, if an option or the output's name decides it.
    #[getter]
    fn format(&self) -> Option<&'static str> {
        self.0.format().map(|format| match format {
            OutputFormat::Text => "text",
            OutputFormat::Csv => "csv",
            _ => "jsonl",
        })
    }

    #[getter]
    fn extracted(&self) -> Vec<&str> {
        self.0.extracted().collect()
    }

    /// If rows are known by `id`, a dry run whose records give each row's line and id.
    fn identifying(&self) -> PyResult<Option<Self>> {
        let invocation = self.0.identifying().map_err(exception)?;
        Ok(invocation.map(|invocation| Self(invocation.into())))
    }

    /// Starts it on `input`, which is a file or a URL, or else on the rows that it asks for.
    fn start(&self, input: Option<OsString>, is_watched: bool) -> io::Result<Run> {
        Run::start(self.0.clone(), input, is_watched)
    }
}

fn exception(error: anyhow::Error) -> PyErr {
    let message = match error.downcast_ref::<clap::Error>() {
        Some(usage) => first_paragraph(usage),
        None => printable(&format!("{error:#}")).into_owned(),
    };
    match error.downcast_ref().map(job::Error::kind) {
        None | Some(ErrorKind::Settings) => invalid(message),
        Some(_) => JobError::new_err(message),
    }
}

/// What is wrong, without the command's usage.
fn first_paragraph(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text.trim_start_matches("error: ").lines().map(str::trim);
    Vec::from_iter(lines.take_while(|line| !line.is_empty())).join(" ")
}
