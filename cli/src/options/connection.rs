//! The options for the transport, TLS and proxies, as they were typed.

use std::path::PathBuf;

use clap::{Args, value_parser};
use reqflow::job::parse;
use reqflow::{RuntimeKind, TransportKind};

use super::values::{self, one_of};

#[derive(Args, Clone)]
pub(crate) struct ConnectionOptions {
    /// The HTTP client
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = one_of([("hyper", TransportKind::Hyper), ("isahc", TransportKind::Isahc)]))]
    pub transport: Option<TransportKind>,
    /// The async runtime
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = one_of([("tokio", RuntimeKind::Tokio), ("smol", RuntimeKind::Smol)]))]
    pub runtime: Option<RuntimeKind>,
    /// Threads that send; more help when TLS or decompression fills a core
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: u16,
    /// Redirects to follow; with 0, a redirect is the reply, and -1 is no limit [default: 10]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = values::redirects)]
    pub max_redirs: Option<u32>,
    /// The largest body, as in 500K or 2G [default: 64M; 16G with --save]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    pub max_body: Option<u64>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    pub cacert: Option<PathBuf>,
    /// A client certificate, as PEM
    #[arg(long, value_name = "FILE")]
    pub cert: Option<PathBuf>,
    /// Its private key, if that is in another file
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Accept any server certificate
    #[arg(short = 'k', long)]
    pub insecure: bool,
    /// Use this proxy; '' for none [default: from the environment]
    #[arg(short = 'x', long, value_name = "URL")]
    pub proxy: Option<String>,
    /// Connect to this address for this name and port; repeatable
    #[arg(long, value_name = "NAME:PORT:ADDRESS")]
    pub resolve: Vec<reqflow::PinnedHost>,
    /// Never speak HTTP/2
    #[arg(long = "http1.1")]
    pub http1_only: bool,
}
