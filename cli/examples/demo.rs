//! Runs the command on 2,000 URLs of a local server that fails now and then.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use reqflow_tests::{Fault, Reply, Server};

const URLS: usize = 2000;

fn main() -> Result<()> {
    let server = Server::start(|request| {
        let page: usize = request.path()[1..].parse().unwrap_or_default();
        match (page % 100, request.visit) {
            _ if page.is_multiple_of(500) => Reply::status(404),
            (13, 1) => Reply::status(502),
            (37, 1) => Reply::fault(Fault::Reset),
            (71, 1) => Reply::redirect(301, request.path()),
            _ => Reply::ok("hello").delay(Duration::from_millis(5 + page as u64 % 40)),
        }
    });
    let mut list = tempfile::Builder::new().suffix(".txt").tempfile()?;
    for page in 1..=URLS {
        writeln!(list, "{}", server.url(format!("/{page}")))?;
    }

    eprintln!("$ reqflow urls.txt");
    let status = Command::new(env!("CARGO"))
        .args(["run", "--package", "reqflow-cli", "--"])
        .arg(list.path())
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("no_proxy", "*")
        .status()?;

    ensure!(
        status.code() == Some(1),
        "the four missing pages make it exit with 1, not {status}"
    );
    let expected = URLS + 3 * URLS / 100;
    let seen = server.requests().len();
    ensure!(
        seen == expected,
        "the server saw {seen} requests, not {expected}"
    );
    eprintln!("\nEach 502 and each reset was retried. The four 404s are the server's last word.");
    Ok(())
}
