//! Where the records go, and what they hold.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use reqflow::Method;
use same_file::Handle;

use crate::input::Input;
use crate::options::{InputFormat, Options, OutputFormat};
use crate::output::{Layout, Table};
use crate::request::{Planner, Replies};
use crate::secrets::Secrets;

/// Where the records go.
#[derive(Clone)]
pub(crate) enum Target {
    StandardOutput,
    /// A pipe or a device, which cannot be resumed.
    Special(PathBuf),
    File(PathBuf),
}

impl Target {
    pub(super) fn new(options: &Options) -> Result<Self> {
        let target = match options.output.output.clone() {
            None => Self::StandardOutput,
            Some(path) if path == Path::new("-") || path == Path::new("/dev/stdout") => {
                Self::StandardOutput
            }
            Some(path) if path.exists() && !path.is_file() => Self::Special(path),
            Some(path) => Self::File(path),
        };
        let is_file = target.has_journal();
        ensure!(
            is_file || !options.restart.resumes(),
            "only a file can be resumed; name one with -o"
        );
        ensure!(
            is_file || !(options.output.ordered && options.pace.shuffle),
            "--ordered with --shuffle sorts the output at the end, which needs a file; name one with -o"
        );
        Ok(target)
    }

    pub(crate) fn has_journal(&self) -> bool {
        matches!(self, Self::File(_))
    }

    /// What to say when a write fails.
    pub(crate) fn write_failure(&self) -> String {
        match self {
            Self::StandardOutput => "cannot write to standard output".into(),
            Self::Special(path) => format!("cannot write {}", path.display()),
            Self::File(path) => format!(
                "cannot write {} (once that is mended, add --resume)",
                path.display()
            ),
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match self {
            Self::StandardOutput => None,
            Self::Special(path) | Self::File(path) => Some(path),
        }
    }
}

/// Refuses to write over the input, or to write two things to one file.
pub(super) fn check_paths(options: &Options, input: &Input) -> Result<()> {
    let (output, summary) = (&options.output.output, &options.output.summary);
    // Opening a named pipe to compare it could block.
    let handle = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok())?;
    let read = match input.path() {
        Some(path) => handle(path),
        None => Handle::stdin().ok(),
    };
    for path in [output, summary].into_iter().flatten() {
        ensure!(
            read.is_none() || handle(path) != read,
            "{} is the input; write to another file",
            path.display()
        );
    }
    if let (Some(output), Some(summary)) = (output, summary) {
        let is_same = std::path::absolute(output)? == std::path::absolute(summary)?
            || handle(output).is_some_and(|output| Some(output) == handle(summary));
        ensure!(!is_same, "-o and --summary name the same file");
    }
    Ok(())
}

/// Decides what records hold, and tells `planner` what to gather for them.
pub(super) fn layout(
    options: &Options,
    target: &Target,
    input: &mut Input,
    planner: &mut Planner,
    secrets: Secrets,
) -> Result<Layout> {
    let (output, fallback) = (&options.output, &options.failure.fallback);
    let saves = output.save.is_some() || output.save_as.is_some();
    let wants_more = output.body || output.include || fallback.is_some();
    let only_fetches = matches!(planner.method(), Method::GET | Method::HEAD);
    let extension = target
        .path()
        .map(|path| path.extension().unwrap_or_default().to_ascii_lowercase());
    let format = output.format.unwrap_or(match extension {
        Some(extension) if extension == "txt" => OutputFormat::Text,
        Some(extension) if extension == "csv" => OutputFormat::Csv,
        None if input.format() == InputFormat::Urls && only_fetches && !saves && !wants_more => {
            OutputFormat::Text
        }
        _ => OutputFormat::Jsonl,
    });
    ensure!(
        format != OutputFormat::Text || !wants_more,
        "text records have no place for a body or headers; add --format jsonl"
    );
    ensure!(
        format != OutputFormat::Text || !options.restart.retries(),
        "only jsonl and csv records can be redone, and these are text"
    );

    planner.replies = match format {
        _ if output.no_body || saves => Replies::None,
        _ if output.body => Replies::All,
        OutputFormat::Jsonl => Replies::All,
        OutputFormat::Csv if planner.rows_are_requests() || planner.method() != Method::GET => {
            Replies::ExceptToGet
        }
        OutputFormat::Csv | OutputFormat::Text => Replies::None,
    };
    let mut table = Table::default();
    if format == OutputFormat::Csv {
        planner.echoes_url_field = input.format() == InputFormat::Csv;
        let mut columns = input.columns()?.unwrap_or_default();
        columns.retain(|name| planner.is_data(name));
        let has_bodies = planner.replies != Replies::None;
        let optional = [
            (
                "tag",
                planner.rows_are_requests() || options.request.tag.is_some(),
            ),
            ("meta", planner.rows_are_requests()),
            ("input", input.format() == InputFormat::Jsonl),
            ("headers", output.include),
            ("body", has_bodies || fallback.is_some()),
            ("body_base64", has_bodies),
            ("file", saves),
        ];
        table = Table::new(
            columns,
            optional
                .into_iter()
                .filter(|column| column.1)
                .map(|column| column.0),
        );
    }
    Ok(Layout {
        format,
        table,
        headers: output.include,
        fallback: fallback.clone(),
        secrets: Arc::new(secrets),
    })
}
