//! Naming the files that bodies are saved in.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

/// Gives each row a file of its own, inside one folder.
pub(super) struct Files {
    folder: PathBuf,
    /// The first line that asked for each name. Names are hashed in lower case, since some file
    /// systems ignore case.
    owners: HashMap<u64, u32>,
}

impl Files {
    pub(super) fn new(folder: PathBuf) -> Self {
        let owners = HashMap::new();
        Self { folder, owners }
    }

    pub(super) fn by_line(&self, line: u32) -> PathBuf {
        self.folder.join(line.to_string())
    }

    /// The file called `name`, or `name~LINE` if an earlier line asked for that.
    pub(super) fn by_name(&mut self, name: &str, line: u32) -> Result<PathBuf> {
        check_name(name)?;
        let mut path = self.folder.join(name);
        let hash = xxh3_64(name.to_lowercase().as_bytes());
        if *self.owners.entry(hash).or_insert(line) != line {
            let mut own = path.file_stem().unwrap_or_default().to_owned();
            own.push(format!("~{line}"));
            path = path
                .with_file_name(own)
                .with_added_extension(path.extension().unwrap_or_default());
        }
        Ok(path)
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
