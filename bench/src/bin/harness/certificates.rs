//! The server's key and certificates, made by `openssl`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::links::DOMAIN;
use crate::tools::command;

/// Writes `server.key` and `server.pem` in `folder`, and returns the certificate to trust.
///
/// That is the server's own, or else the root of a chain like those of public authorities: a
/// P-256 key, below an intermediate and a root that sign with P-384.
pub(crate) fn create(folder: &Path, chained: bool) -> Result<PathBuf> {
    let server = folder.join("server.pem");
    let leaf = format!(
        "-addext subjectAltName=IP:127.0.0.1,DNS:*.{DOMAIN} -addext basicConstraints=CA:FALSE"
    );
    if !chained {
        issue(folder, "server", "P-256", &leaf)?;
        return Ok(server);
    }
    let signed_by = |name| format!("-CA {name}.pem -CAkey {name}.key");
    issue(folder, "root", "P-384", "")?;
    issue(folder, "middle", "P-384", &signed_by("root"))?;
    issue(
        folder,
        "server",
        "P-256",
        &format!("{leaf} {}", signed_by("middle")),
    )?;
    let chain = [fs::read(&server)?, fs::read(folder.join("middle.pem"))?];
    fs::write(server, chain.concat())?;
    Ok(folder.join("root.pem"))
}

fn issue(folder: &Path, name: &str, curve: &str, options: &str) -> Result<()> {
    let request = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:{curve} -nodes -subj /CN={name} \
        -keyout {name}.key -out {name}.pem {options}"
    );
    let mut openssl = command("openssl");
    openssl.args(request.split_whitespace()).current_dir(folder);
    let made = openssl.output()?;
    let complaint = String::from_utf8_lossy(&made.stderr);
    ensure!(made.status.success(), "openssl failed: {complaint}");
    Ok(())
}
