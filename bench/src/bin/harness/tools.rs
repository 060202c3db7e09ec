//! The programs that the benchmark needs: those it finds, and those it builds.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use reqflow_bench::Contender;
use serde::{Deserialize, Serialize};

pub(crate) const ECHO_MODULE: &str = "/usr/lib/nginx/modules/ngx_http_echo_module.so";

/// Each file that must be there, and the Debian package that has it.
const ALWAYS: [(&str, &str); 6] = [
    ("nginx", "nginx"),
    (ECHO_MODULE, "libnginx-mod-http-echo"),
    ("ip", "iproute2"),
    ("openssl", "openssl"),
    ("time", "time"),
    ("unshare", "util-linux"),
];

fn needed_by(contender: Contender) -> Option<(&'static str, &'static str)> {
    match contender {
        Contender::Curl => Some(("curl", "curl")),
        Contender::Aiohttp => Some(("python3", "python3-venv")),
        Contender::Wrk => Some(("wrk", "wrk")),
        Contender::H2load => Some(("h2load", "nghttp2-client")),
        _ => None,
    }
}

/// Where the programs that were built lie.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tools {
    target_directory: PathBuf,
}

impl Tools {
    /// Makes these contenders ready to run, or says what to install.
    pub(crate) fn prepare(contenders: &[Contender], build: bool) -> Result<Self> {
        let wanted = contenders.iter().copied().filter_map(needed_by);
        let mut missing: Vec<_> = (ALWAYS.into_iter().chain(wanted))
            .filter(|(file, _)| !env::split_paths(&path()).any(|dir| dir.join(file).exists()))
            .map(|(_, package)| package)
            .collect();
        missing.sort_unstable();
        missing.dedup();
        ensure!(
            missing.is_empty(),
            "some programs are missing; on Debian, run: sudo apt install {}",
            missing.join(" ")
        );

        let metadata = output(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
        let tools: Self = serde_json::from_str(&metadata)?;
        if build {
            let build = "build --release --features reqflow-bench/contenders \
                -p reqflow-bench --bin contender -p reqflow-cli --bin reqflow";
            output(cargo().args(build.split(' ')))?;
        }
        if contenders.contains(&Contender::Aiohttp) {
            tools.install_aiohttp()?;
        }
        Ok(tools)
    }

    fn install_aiohttp(&self) -> Result<()> {
        if !self.python().exists() {
            output(command("python3").args(["-m", "venv"]).arg(self.venv()))?;
        }
        let install = "-m pip install --quiet --disable-pip-version-check aiohttp uvloop";
        output(command(self.python()).args(install.split(' '))).map(drop)
    }

    /// A program built in release.
    pub(crate) fn built(&self, name: &str) -> PathBuf {
        self.target_directory.join("release").join(name)
    }

    pub(crate) fn python(&self) -> PathBuf {
        self.venv().join("bin/python")
    }

    fn venv(&self) -> PathBuf {
        self.target_directory.join("bench-venv")
    }

    /// The machine, and the version of each program that is there.
    pub(crate) fn describe(&self) -> Result<Vec<String>> {
        let mut describe = command("sh");
        describe.arg(repository().join("bench/describe.sh"));
        let text = output(describe.arg(self.python()).current_dir(repository()))?;
        Ok(text.lines().map(String::from).collect())
    }
}

pub(crate) fn repository() -> &'static Path {
    let bench = Path::new(env!("CARGO_MANIFEST_DIR"));
    bench.parent().unwrap_or(bench)
}

/// A user's `PATH` often lacks the folder where Debian puts nginx.
fn path() -> String {
    env::var("PATH").unwrap_or_default() + ":/usr/sbin"
}

pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", path()).stdin(Stdio::null());
    command
}

fn cargo() -> Command {
    let mut cargo = command(env!("CARGO"));
    // `cargo run` sets this variable, and a build script that watches it would rebuild libcurl.
    cargo
        .current_dir(repository())
        .env_remove("CARGO_PKG_VERSION");
    cargo
}

/// Runs a command that must succeed, and returns what it printed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
