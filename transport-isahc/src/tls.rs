//! Whom to trust, and which certificate to show.

use std::io::{self, Write};
use std::path::PathBuf;

use curl::easy::Easy2;
use pem::Pem;
use reqflow_core::{Error, ErrorKind, TransportConfig};

const CERTIFICATE: &str = "CERTIFICATE";

/// libcurl reads these files for each new connection. It takes a client certificate in no other
/// way, and would copy roots given as bytes for every request.
pub(crate) struct Tls {
    roots: PemFile,
    identity: Option<PemFile>,
    insecure: bool,
}

impl Tls {
    pub(crate) fn new(config: &TransportConfig) -> Result<Self, Error> {
        // One root that does not parse would make libcurl refuse them all.
        let system = rustls_native_certs::load_native_certs().certs;
        let mut roots: Vec<_> = (system.iter())
            .map(|root| Pem::new(CERTIFICATE, root.to_vec()))
            .filter(is_root)
            .collect();
        for file in &config.extra_roots {
            let extra = sections(file, CERTIFICATE, "an extra root")?;
            if !extra.iter().all(is_root) {
                let message = "an extra root is not a valid certificate";
                return Err(Error::new(ErrorKind::InvalidRequest, message));
            }
            roots.extend(extra);
        }
        let identity = config.identity.as_ref().map(|identity| {
            let chain = sections(&identity.certificate, CERTIFICATE, "the client certificate")?;
            let key = sections(&identity.key, "PRIVATE KEY", "the client key")?;
            PemFile::new(&[chain, key].concat())
        });
        Ok(Self {
            roots: PemFile::new(&roots)?,
            identity: identity.transpose()?,
            insecure: config.insecure,
        })
    }

    pub(crate) fn apply<H>(&self, easy: &mut Easy2<H>) -> Result<(), curl::Error> {
        easy.cainfo(&self.roots.path)?;
        easy.proxy_cainfo(&self.roots.path.to_string_lossy())?;
        easy.ssl_verify_peer(!self.insecure)?;
        easy.ssl_verify_host(!self.insecure)?;
        if let Some(identity) = &self.identity {
            easy.ssl_cert(&identity.path)?;
            easy.ssl_key(&identity.path)?;
        }
        Ok(())
    }
}

fn is_root(section: &Pem) -> bool {
    webpki::anchor_from_trusted_cert(&section.contents().into()).is_ok()
}

/// The sections of a PEM file that hold a `label`, of which there must be one at least.
fn sections(file: &[u8], label: &str, what: &str) -> Result<Vec<Pem>, Error> {
    let invalid = |problem| Error::new(ErrorKind::InvalidRequest, format!("{what} {problem}"));
    let mut sections = pem::parse_many(file)
        .map_err(|error| invalid("is not valid PEM".to_owned()).with_source(error))?;
    sections.retain(|section| {
        section.tag().ends_with(label) && !section.tag().starts_with("ENCRYPTED")
    });
    if sections.is_empty() {
        return Err(invalid(format!("holds no plain {label} in PEM form")));
    }
    Ok(sections)
}

/// A file that lasts as long as this value, and that only this user can read.
struct PemFile {
    path: PathBuf,
    _file: Box<dyn Send + Sync>,
}

impl PemFile {
    fn new(sections: &[Pem]) -> Result<Self, Error> {
        let written = scratch_file().and_then(|(mut file, path)| {
            file.write_all(pem::encode_many(sections).as_bytes())?;
            let _file = Box::new(file);
            Ok(Self { path, _file })
        });
        written.map_err(|error| {
            Error::new(ErrorKind::Tls, "could not store certificates for libcurl")
                .with_source(error)
        })
    }
}

/// A file in memory, so that a key never reaches the disk.
#[cfg(target_os = "linux")]
fn scratch_file() -> io::Result<(std::fs::File, PathBuf)> {
    use std::os::fd::AsRawFd;

    let file = rustix::fs::memfd_create("reqflow.pem", rustix::fs::MemfdFlags::CLOEXEC)?;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok((file.into(), path.into()))
}

#[cfg(not(target_os = "linux"))]
fn scratch_file() -> io::Result<(tempfile::NamedTempFile, PathBuf)> {
    let file = tempfile::NamedTempFile::new()?;
    let path = file.path().to_owned();
    Ok((file, path))
}
