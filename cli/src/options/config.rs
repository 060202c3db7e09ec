//! Options files, in the syntax of curl's.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::{Command, CommandFactory};
use reqflow::job::FileKind;

use super::Options;

/// The arguments that the file at `path` stands for.
pub(super) fn read(path: &Path) -> Result<Vec<String>> {
    let text = FileKind::Settings.read_text(path)?;
    let command = Options::command();
    (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| {
            argument(&command, line).with_context(|| format!("{}, line {number}", path.display()))
        })
        .collect()
}

/// Turns `--name value`, `-n value`, `name = value` or `name: value` into `--name=value`.
fn argument(command: &Command, line: &str) -> Result<String> {
    let (name, rest) = line.split_at(line.find([' ', '\t', '=', ':']).unwrap_or(line.len()));
    let (option, long) = command
        .get_arguments()
        .filter_map(|option| Some((option, option.get_long()?)))
        .find(|(option, long)| {
            *long == name.trim_start_matches("--")
                || option
                    .get_short()
                    .is_some_and(|short| name == format!("-{short}"))
        })
        .with_context(|| format!("{name:?} is not an option"))?;
    ensure!(long != "config", "an options file cannot name another");

    let rest = rest.trim_start();
    let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
    let is_missing = value.is_empty() || value.starts_with('#');
    match (option.get_action().takes_values(), is_missing) {
        (true, false) => Ok(format!("--{long}={}", unquote(value)?)),
        (true, true) => bail!("--{long} needs a value"),
        (false, false) => bail!("--{long} takes no value"),
        (false, true) => Ok(format!("--{long}")),
    }
}

/// Double quotes allow backslash escapes, and single quotes none. Without quotes, the value runs
/// to the end of the line or to a comment.
fn unquote(value: &str) -> Result<String> {
    let mut chars = value.chars();
    let Some(quote @ ('"' | '\'')) = chars.next() else {
        return Ok(value.split(" # ").next().unwrap_or(value).trim_end().into());
    };
    let mut text = String::new();
    let mut next = || chars.next().context("a quote is never closed");
    loop {
        match next()? {
            c if c == quote => break,
            '\\' if quote == '"' => match next()? {
                'n' => text.push('\n'),
                'r' => text.push('\r'),
                't' => text.push('\t'),
                c @ ('"' | '\\') => text.push(c),
                c => text.extend(['\\', c]),
            },
            c => text.push(c),
        }
    }
    let rest = chars.as_str().trim_start();
    ensure!(
        rest.is_empty() || rest.starts_with('#'),
        "text follows the closing quote"
    );
    Ok(text)
}
