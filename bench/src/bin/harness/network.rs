//! A network of the benchmark's own, with nothing in it but loopback.
//!
//! There nginx can answer on every `127.x.y.z` with one socket and still be out of anyone's reach,
//! and no port is taken. Its mounts are its own too, so that it can have its own name server.

use std::os::unix::process::CommandExt;
use std::{env, fs};

use anyhow::{Context, Error, Result};

use crate::tools::{Tools, command, output};

/// Carries the tools into the namespace, and so marks the process that is inside.
const INSIDE: &str = "REQFLOW_BENCH_TOOLS";

const SETTINGS: [(&str, &str); 4] = [
    // Room for 10,000 connections that open at once.
    ("core/somaxconn", "65535"),
    ("ipv4/ip_local_port_range", "10000 65535"),
    // Otherwise the connections that one contender closed would slow the next.
    ("ipv4/tcp_max_tw_buckets", "0"),
    // Loopback has no congestion, and a system's own choice may pace packets at a cost in CPU.
    ("ipv4/tcp_congestion_control", "reno"),
];

/// Calls `prepare` while the outside can be reached, then starts this program again in a new
/// namespace. Only that second process returns.
pub(crate) fn isolate(prepare: impl FnOnce() -> Result<Tools>) -> Result<Tools> {
    let Ok(tools) = env::var(INSIDE) else {
        return Err(enter(&prepare()?)?);
    };
    output(command("ip").args(["link", "set", "lo", "up"]))?;
    for (name, value) in SETTINGS {
        fs::write(format!("/proc/sys/net/{name}"), value)
            .with_context(|| format!("cannot set {name} in the benchmark's network"))?;
    }
    rlimit::increase_nofile_limit(1 << 16)?;
    Ok(serde_json::from_str(&tools)?)
}

/// Replaces this process, or returns why it could not.
fn enter(tools: &Tools) -> Result<Error> {
    let unshare = || {
        let mut unshare = command("unshare");
        unshare.args(["--map-root-user", "--net", "--mount"]);
        unshare
    };
    output(unshare().arg("true"))
        .context("cannot make a network namespace; allow user namespaces, or run as root")?;

    let mut again = unshare();
    again.arg(env::current_exe()?).args(env::args_os().skip(1));
    // A proxy would be out of reach.
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().to_lowercase().ends_with("_proxy") {
            again.env_remove(name);
        }
    }
    Ok(again
        .env(INSIDE, serde_json::to_string(tools)?)
        .exec()
        .into())
}
