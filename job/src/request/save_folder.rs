//! Naming the files that bodies are saved in.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use percent_encoding::percent_decode_str;
use xxhash_rust::xxh3::xxh3_64;

use super::claims::Claims;
use super::escape::Escape;

/// Gives each row a file of its own, inside one folder.
pub(super) struct SaveFolder {
    folder: PathBuf,
    /// The names, in lower case, of the job's own files that are inside the folder.
    reserved: Vec<String>,
}

impl SaveFolder {
    /// No body will be saved over one of `own_files`.
    pub(super) fn new<'a>(folder: &Path, own_files: impl Iterator<Item = &'a Path>) -> Self {
        let name_of = |file| {
            let file = resolved(file);
            Some(
                file.strip_prefix(resolved(folder))
                    .ok()?
                    .to_str()?
                    .to_lowercase(),
            )
        };
        Self {
            folder: folder.into(),
            reserved: own_files.filter_map(name_of).collect(),
        }
    }

    /// The file called `NUMBER`, or `NUMBER~NUMBER` if that is the job's own.
    pub(super) fn by_number(&self, number: u32) -> PathBuf {
        let name = number.to_string();
        let path = self.folder.join(&name);
        match self.is_reserved(&name) {
            true => numbered(&path, number),
            false => path,
        }
    }

    /// The file called `name`, or `name~NUMBER` if that is an earlier row's or the job's own, or if
    /// a later row has asked first and was saved under it.
    pub(super) fn by_name(&self, name: &str, number: u32, claims: &mut Claims) -> Result<PathBuf> {
        check_name(name)?;
        let path = self.folder.join(name);
        // Some file systems ignore case.
        let name = name.to_lowercase();
        let yields = |owner| owner > number && (!path.exists() || numbered(&path, owner).exists());
        if claims.owner(&name).is_none_or(yields) {
            claims.save(&name, number);
        }
        Ok(
            match claims.owner(&name) != Some(number) || self.is_reserved(&name) {
                true => numbered(&path, number),
                false => path,
            },
        )
    }

    /// The journal and its drafts are named by adding extensions to the output's name.
    fn is_reserved(&self, name: &str) -> bool {
        let mut rests = self
            .reserved
            .iter()
            .filter_map(|own| name.strip_prefix(own));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// The last segment of `url`, made safe as a file's name. It may be empty.
pub(super) fn remote_name(url: &str) -> Result<String> {
    let path = url.split(['?', '#']).next().unwrap_or_default();
    let segment = percent_decode_str(path.rsplit('/').next().unwrap_or_default());
    let mut name = String::new();
    Escape::FileName.write(&segment.decode_utf8_lossy(), &mut name)?;
    Ok(name)
}

/// Where the body for `path` is until it is whole. A later run finds it there.
pub(crate) fn partial_file(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    path.with_file_name(format!(".reqflow-{:016x}.part", xxh3_64(name)))
}

/// `a~7.html` for `a.html` and row 7.
fn numbered(path: &Path, number: u32) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("~{number}"));
    path.with_file_name(name)
        .with_added_extension(path.extension().unwrap_or_default())
}

/// `path` from the root and without links, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (_, Some(parent), Some(name)) => resolved(parent).join(name),
        _ => path,
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let stays_inside = Path::new(name)
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
    ensure!(
        stays_inside && !name.split('/').any(str::is_empty),
        "the file's name is empty or leads out of the folder"
    );
    Ok(())
}
