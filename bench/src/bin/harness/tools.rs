//! The programs that the benchmark needs: those it finds, and those it builds.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use reqflow_bench::Contender;
use serde::{Deserialize, Serialize};

use crate::scenario::{Front, Scenario, Task};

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
        Contender::Aria2c => Some(("aria2c", "aria2")),
        Contender::Wrk => Some(("wrk", "wrk")),
        Contender::H2load => Some(("h2load", "nghttp2-client")),
        _ if !python_packages(contender).is_empty() => Some(("python3", "python3-venv")),
        _ => None,
    }
}

/// What a contender needs from PyPI.
fn python_packages(contender: Contender) -> &'static [&'static str] {
    use Contender as C;
    match contender {
        C::PythonStream | C::PythonAsyncStream | C::PythonSend => &["maturin", "uvloop"],
        C::PythonRun => &["maturin", "polars", "uvloop"],
        C::Aiohttp => &["aiodns", "aiohttp", "uvloop"],
        C::Wreq => &["uvloop", "wreq"],
        C::Pyreqwest => &["pyreqwest", "uvloop"],
        C::Dlt => &["dlt"],
        _ => &[],
    }
}

/// Where the programs that were built lie.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tools {
    target_directory: PathBuf,
}

impl Tools {
    /// Makes these scenarios ready to run.
    pub(crate) fn prepare(scenarios: &[Scenario], build: bool, install: bool) -> Result<Self> {
        let entries = scenarios.iter().flat_map(Scenario::entries);
        let contenders: Vec<_> = entries.map(|entry| entry.contender).collect();
        let fronts: Vec<_> = scenarios.iter().filter_map(|s| s.front).collect();
        let wanted = contenders.iter().copied().filter_map(needed_by);
        let wanted = wanted.chain(fronts.iter().map(|front| match front {
            Front::Haproxy => ("haproxy", "haproxy"),
            Front::Express => ("npm", "npm"),
        }));
        let has_names = scenarios.iter().any(|s| s.task == Task::Check);
        let wanted = wanted.chain(has_names.then_some(("dnsmasq", "dnsmasq-base")));
        require(ALWAYS.into_iter().chain(wanted), install)?;

        let metadata = output(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
        let tools: Self = serde_json::from_str(&metadata)?;
        if build {
            let build = "build --release --features reqflow-bench/contenders \
                -p reqflow-bench --bin contender -p reqflow-cli --bin reqflow";
            output(cargo().args(build.split(' ')))?;
        }
        let packages = contenders.iter().copied().flat_map(python_packages);
        let packages = BTreeSet::from_iter(packages.copied());
        if !packages.is_empty() {
            tools.pip_install(&packages)?;
        }
        if packages.contains("maturin") {
            tools.install_wheel(build)?;
        }
        if contenders.contains(&Contender::Lychee) && !exists(&tools.lychee().to_string_lossy()) {
            ensure!(
                exists("micromamba"),
                "lychee is missing; install it, or micromamba to fetch it from conda-forge"
            );
            let create = "create --quiet --yes --channel conda-forge lychee --prefix";
            output(
                command("micromamba")
                    .args(create.split(' '))
                    .arg(tools.conda_prefix()),
            )?;
        }
        if fronts.contains(&Front::Express) {
            let install =
                "install --silent --ignore-scripts express@5 express-rate-limit@8 --prefix";
            output(
                command("npm")
                    .args(install.split(' '))
                    .arg(tools.npm_prefix()),
            )?;
        }
        Ok(tools)
    }

    fn pip_install(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
        if !self.python().exists() {
            output(command("python3").args(["-m", "venv"]).arg(self.venv()))?;
        }
        let install = "-m pip install --quiet --disable-pip-version-check";
        output(
            command(self.python())
                .args(install.split(' '))
                .args(arguments),
        )
        .map(drop)
    }

    /// Installs reqflow's newest wheel.
    fn install_wheel(&self, build: bool) -> Result<()> {
        let wheels = self.target_directory.join("wheels");
        if build {
            let mut maturin = builder(self.venv().join("bin/maturin"));
            let build = "build --release --manifest-path python/Cargo.toml --interpreter";
            output(maturin.args(build.split(' ')).arg(self.python()))?;
        }
        let files = fs::read_dir(&wheels).into_iter().flatten().flatten();
        let newest = files.max_by_key(|file| file.metadata().and_then(|data| data.modified()).ok());
        let wheel = newest.with_context(|| format!("there is no wheel in {}", wheels.display()))?;
        self.pip_install(["--force-reinstall".into(), wheel.path()])
    }

    /// A program built in release.
    pub(crate) fn built(&self, name: &str) -> PathBuf {
        self.target_directory.join("release").join(name)
    }

    pub(crate) fn python(&self) -> PathBuf {
        self.venv().join("bin/python")
    }

    pub(crate) fn npm_prefix(&self) -> PathBuf {
        self.target_directory.join("bench-npm")
    }

    /// The system's, or else conda-forge's, since Debian has none.
    pub(crate) fn lychee(&self) -> PathBuf {
        match exists("lychee") {
            true => "lychee".into(),
            false => self.conda_prefix().join("bin/lychee"),
        }
    }

    fn conda_prefix(&self) -> PathBuf {
        self.target_directory.join("bench-conda")
    }

    fn venv(&self) -> PathBuf {
        self.target_directory.join("bench-venv")
    }

    /// The machine, and the version of each program that is there.
    pub(crate) fn describe(&self) -> Result<Vec<String>> {
        let mut describe = command("sh");
        describe.arg(repository().join("bench/describe.sh"));
        let text = output(
            describe
                .args([self.python(), self.npm_prefix(), self.lychee()])
                .current_dir(repository()),
        )?;
        Ok(text.lines().map(String::from).collect())
    }
}

/// Installs the packages of the files that are missing, or says what to install.
fn require<'a>(files: impl Iterator<Item = (&'a str, &'a str)>, install: bool) -> Result<()> {
    let missing = files.filter(|(file, _)| !exists(file));
    let packages: BTreeSet<_> = missing.map(|(_, package)| package).collect();
    if packages.is_empty() {
        return Ok(());
    }
    ensure!(
        install,
        "some programs are missing; on Debian, give --install, or run: sudo apt install {}",
        Vec::from_iter(packages).join(" ")
    );
    let mut apt = command(if exists("sudo") { "sudo" } else { "env" });
    output(apt.args(["apt-get", "install", "--yes"]).args(packages)).map(drop)
}

fn exists(file: &str) -> bool {
    env::split_paths(&path()).any(|folder| folder.join(file).exists())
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
    builder(env!("CARGO"))
}

/// A program that builds part of the repository.
fn builder(program: impl AsRef<OsStr>) -> Command {
    let mut builder = command(program);
    // `cargo run` sets this variable, and a build script that watches it would rebuild libcurl.
    builder
        .current_dir(repository())
        .env_remove("CARGO_PKG_VERSION");
    builder
}

/// Runs a command that must succeed, and returns what it printed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
