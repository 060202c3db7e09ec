//! Turning a row into a request.

mod address;
mod assemble;
mod blueprint;
mod body;
mod claims;
mod escape;
mod intent;
mod overrides;
mod planner;
mod save_folder;
mod template;
mod token;
mod upload;

use anyhow::{Context, Result, ensure};
use reqflow_core::http::{HeaderMap, HeaderName};

pub(crate) use planner::{Planner, Subject};
pub(crate) use save_folder::partial_file;
pub(crate) use token::{TokenUse, with_token};
pub(crate) use upload::Preview;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// The most headers that the settings, or a row, can give.
const MAX_HEADERS: usize = 1000;

fn add_header(headers: &mut HeaderMap, name: HeaderName, value: String) -> Result<()> {
    // As bytes, since as text it could only be ASCII.
    let value = value.into_bytes().try_into().ok().with_context(|| {
        format!("the {name} header has a line break or control character in it")
    })?;
    ensure!(
        headers.len() < MAX_HEADERS,
        "there are more than {MAX_HEADERS} headers"
    );
    headers.append(name, value);
    Ok(())
}
