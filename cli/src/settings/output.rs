//! Where the records go, and what they hold.

use std::io;
use std::path::{Path, PathBuf, absolute};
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
pub(super) fn check_paths(options: &Options, target: &Target, input: &Input) -> Result<()> {
    // Opening a named pipe to compare it could block, and a terminal can serve them all.
    let handle = |path: Option<&Path>, standard: fn() -> io::Result<Handle>| match path {
        Some(path) => path.is_file().then(|| Handle::from_path(path).ok())?,
        None => standard()
            .ok()
            .filter(|file| file.as_file().metadata().is_ok_and(|file| file.is_file())),
    };
    let is_same = |one: &Option<Handle>, other: &Option<Handle>| one.is_some() && one == other;
    let (read, written) = (
        handle(input.path(), Handle::stdin),
        handle(target.path(), Handle::stdout),
    );
    ensure!(
        !is_same(&read, &written),
        "the output is the input; write to another file"
    );
    if let Some(path) = &options.output.summary {
        let summary = handle(Some(path), Handle::stdout);
        ensure!(
            !is_same(&read, &summary),
            "--summary is the input; write to another file"
        );
        let output = target.path().map(absolute).transpose()?;
        ensure!(
            !is_same(&written, &summary) && output != Some(absolute(path)?),
            "--summary would replace the records; write it to another file"
        );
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
    let saves = output.save_folder().is_some();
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
