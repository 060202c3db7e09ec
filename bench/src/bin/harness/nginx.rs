//! The server: a fresh nginx for each run, and what it saw.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use reqflow_bench::Tally;
use tempfile::TempDir;

use crate::access_log::Log;
use crate::certificates;
use crate::links::{DELAY, SLOW_DELAY};
use crate::process::Process;
use crate::scenario::{FILES, ITEMS, PAGES, Protocol, Reply, Scenario, Task};
use crate::tools::{ECHO_MODULE, command};

const STATUS_ADDRESS: &str = "127.0.0.1:8001";

/// A folder with all that nginx needs for one scenario.
pub(crate) struct Site<'a> {
    scenario: &'a Scenario,
    folder: TempDir,
    pub(crate) certificate: Option<PathBuf>,
    _name_server: Option<Process>,
}

impl<'a> Site<'a> {
    pub(crate) fn create(scenario: &'a Scenario) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let (path, size) = (folder.path().join("reply"), scenario.reply.size());
        match scenario.reply {
            Reply::Huge => File::create(&path)?.set_len(size as u64)?,
            Reply::Archive => fs::write(&path, json_of_size(size / 1000).repeat(1000))?,
            _ if scenario.task == Task::Page => {
                for page in 1..=PAGES {
                    // A chain whose pages repeat is taken for a broken one.
                    let item = json_of_size(size).replacen("item", &format!("{page:04}"), 1);
                    let items = vec![item; ITEMS].join(",");
                    fs::write(path.with_extension(page.to_string()), format!("[{items}]"))?;
                }
            }
            _ => fs::write(&path, json_of_size(size))?,
        }
        if scenario.reply == Reply::Gzip {
            let file = File::create(path.with_extension("gz"))?;
            let mut gzip = GzEncoder::new(file, Compression::default());
            gzip.write_all(&fs::read(&path)?)?;
            gzip.finish()?;
        }

        let certificate = match scenario.protocol {
            Protocol::Http1 => None,
            _ => Some(certificates::create(
                folder.path(),
                scenario.full_handshakes,
            )?),
        };
        let links = scenario.links();
        let name_server = links.map(|links| links.serve_names(folder.path()));
        Ok(Self {
            scenario,
            folder,
            certificate,
            _name_server: name_server.transpose()?,
        })
    }

    /// The file that nginx serves, and that contenders upload.
    pub(crate) fn file(&self) -> PathBuf {
        self.folder.path().join("reply")
    }

    /// Where nginx stores uploads.
    pub(crate) fn uploads(&self) -> PathBuf {
        self.folder.path().join(FILES)
    }

    /// Counts the exact copies of the [`file`](Self::file) in `folder`, and removes it.
    pub(crate) fn take_copies(&self, folder: &Path) -> Result<Tally> {
        let original = fs::read(self.file())?;
        let files = fs::read_dir(folder).context("no file was saved")?;
        let copies = files.map(|file| Ok(fs::read(file?.path())? == original));
        let tally = copies.collect();
        fs::remove_dir_all(folder)?;
        tally
    }

    /// Starts nginx. A log costs it time, so it keeps one only if asked.
    pub(crate) fn serve(&self, keep_log: bool) -> Result<Nginx> {
        let folder = self.folder.path();
        fs::write(folder.join("nginx.conf"), config(self.scenario, keep_log))?;
        let log = folder.join("access.log");
        File::create(&log)?;
        let mut nginx = command("taskset");
        nginx.args(["-c", "0", "nginx", "-c", "nginx.conf", "-p"]);
        let process = Process::start(nginx.arg(folder), || status().is_ok())?;
        let mut nginx = Nginx {
            process,
            log,
            startup: Duration::ZERO,
        };
        nginx.startup = nginx.cpu()?;
        Ok(nginx)
    }
}

/// JSON of exactly `size` bytes, whose numbers keep it from compressing to nothing.
pub(crate) fn json_of_size(size: usize) -> String {
    let items = (1_u32..).map(|id| format!("item {id} costs {}, ", id.wrapping_pow(5) % 9973));
    let items = items.flat_map(String::into_bytes).map(char::from);
    let text: String = items.take(size - r#"{"text":""}"#.len()).collect();
    format!(r#"{{"text":"{text}"}}"#)
}

fn config(scenario: &Scenario, log: bool) -> String {
    let body = json_of_size(Reply::Small.size());
    // The curve is named because a system's own choice can make handshakes several times dearer.
    let tls = "ssl_protocols TLSv1.3; ssl_ecdh_curve X25519; \
        ssl_certificate server.pem; ssl_certificate_key server.key;";
    let (protocol, tls) = match scenario.protocol {
        Protocol::Http1 => ("", ""),
        Protocol::Tls => ("ssl", tls),
        Protocol::Http2 => ("ssl http2", tls),
    };
    // Otherwise a client could fall back to HTTP/1.1 unseen.
    let guard = match scenario.protocol {
        Protocol::Http2 => "if ($http2 = '') { return 505; }",
        Protocol::Http1 | Protocol::Tls => "",
    };
    let delayed =
        |delay: &str| format!("echo_read_request_body; echo_sleep {delay}; echo -n '{body}';");
    let reply = match scenario.reply {
        _ if scenario.task == Task::Upload => {
            "dav_methods PUT; create_full_put_path on; client_max_body_size 0; client_body_buffer_size 1m;".into()
        }
        _ if scenario.task == Task::Page => {
            "add_header Link $link; try_files /reply.$arg_page =404;".into()
        }
        // As long as Apache keeps a connection, and short enough that no client runs out of files.
        _ if scenario.task == Task::Check => delayed("$delay") + " keepalive_timeout 5s;",
        Reply::Small => format!("return 200 '{body}';"),
        Reply::Delayed => delayed(&DELAY.to_string()),
        Reply::OneSlowHost => format!(
            "if ($server_addr != 127.0.0.1) {{ return 200 '{body}'; }} echo_sleep 3; echo -n '{body}';"
        ),
        Reply::Gzip => "gzip_static always;".into(),
        Reply::File | Reply::Icon => String::new(),
        Reply::Text | Reply::Image | Reply::Page | Reply::Large | Reply::Archive | Reply::Huge => {
            "sendfile on;".into()
        }
    };
    format!(
        include_str!("../../../nginx.conf.in"),
        echo_module = ECHO_MODULE,
        status_address = STATUS_ADDRESS,
        port = scenario.nginx_port(),
        protocol = protocol,
        tls = tls,
        tickets = if scenario.full_handshakes {
            "off"
        } else {
            "on"
        },
        variables = variables(scenario.task),
        guard = guard,
        reply = reply,
        log = if log {
            "access.log timed buffer=16m"
        } else {
            "off"
        },
        requests_per_connection = scenario.requests_per_connection,
        refusal = match scenario.bare_503 {
            true => "",
            false => "limit_req_status 429; limit_conn_status 429;",
        },
        limit = match scenario.front {
            None => scenario.limit.as_deref().unwrap_or_default(),
            Some(_) => "",
        },
    )
}

/// Defines the variables that a task's replies use.
fn variables(task: Task) -> String {
    match task {
        Task::Page => {
            let link = |page| {
                let next = page + 1;
                format!(
                    "{page} '<http://$http_host/reply?chain=$arg_chain&page={next}>; rel=\"next\"';"
                )
            };
            format!(
                "map $arg_page $link {{ {} }}",
                String::from_iter((1..PAGES).map(link))
            )
        }
        Task::Check => format!("map $host $delay {{ ~^slow {SLOW_DELAY}; default {DELAY}; }}"),
        Task::Fetch | Task::Save | Task::Upload => String::new(),
    }
}

/// A running nginx, which dropping stops.
pub(crate) struct Nginx {
    process: Process,
    log: PathBuf,
    /// The CPU time that it took to start.
    startup: Duration,
}

/// The server's own account of a run.
#[derive(Default)]
pub(crate) struct Account {
    pub(crate) connections: usize,
    pub(crate) requests: usize,
    pub(crate) cpu: Duration,
    /// Empty unless the site keeps a log.
    pub(crate) log: Log,
}

impl From<Log> for Account {
    /// For a server that gives no account but its log.
    fn from(log: Log) -> Self {
        Self {
            requests: log.requests(),
            log,
            ..Self::default()
        }
    }
}

impl Nginx {
    fn cpu(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/schedstat", self.process.id()))?;
        let (nanoseconds, _) = stat.split_once(' ').context("cannot read schedstat")?;
        Ok(Duration::from_nanos(nanoseconds.parse()?))
    }

    pub(crate) fn stop(self) -> Result<Account> {
        let cpu = self.cpu()? - self.startup;
        let (connections, requests) = status().context("cannot read nginx's status")?;
        self.process.terminate()?;
        let log = Log::parse(&fs::read_to_string(&self.log)?)?;
        Ok(Account {
            // The harness asked for the status once at the start, and once now.
            connections: connections - 2,
            requests: requests - 2,
            cpu,
            log,
        })
    }
}

/// How many connections and requests there have been, this one included.
fn status() -> Result<(usize, usize)> {
    let mut socket = TcpStream::connect(STATUS_ADDRESS)?;
    socket.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut page = String::new();
    socket.read_to_string(&mut page)?;
    let counts = page.split_once("accepts handled requests");
    let counts = counts.map(|(_, rest)| rest.split_whitespace().collect::<Vec<_>>());
    let Some([accepts, _, requests, ..]) = counts.as_deref() else {
        bail!("nginx's status is garbled: {page}");
    };
    Ok((accepts.parse()?, requests.parse()?))
}
