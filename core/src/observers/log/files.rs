//! The log's files: one for each day, and the deletion of old ones.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{self, Path, PathBuf};

use jiff::civil::Date;

/// How every line begins.
const SIGNATURE: &[u8] = br#"{"v":1,"time":""#;

pub(super) struct Files {
    folder: PathBuf,
    name: String,
    keep_days: u32,
    current: Option<(Date, File)>,
}

impl Files {
    pub(super) fn open(
        folder: PathBuf,
        name: String,
        keep_days: u32,
        today: Date,
    ) -> io::Result<Self> {
        if name.is_empty() || name.contains(path::is_separator) {
            let why = format!("{name:?} cannot name a log: it must be a file name, with no folder");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let mut files = Self {
            // The process may change its directory later.
            folder: path::absolute(Path::new(".").join(folder))?,
            name,
            keep_days,
            current: None,
        };
        files.append(today, &[])?;
        Ok(files)
    }

    /// Appends whole lines. After a failure the file is opened afresh.
    pub(super) fn append(&mut self, day: Date, lines: &[u8]) -> io::Result<()> {
        let file = match self.current.take() {
            Some((open, file)) if open == day => Ok(file),
            _ => self.open_day(day),
        };
        let file = file
            .and_then(|mut file| file.write_all(lines).map(|()| file))
            .map_err(|error| explain("write the request log", &self.path(day), &error))?;
        self.current = Some((day, file));
        Ok(())
    }

    /// Deletes the files that are too old, and returns what went wrong.
    pub(super) fn prune(&self, today: Date) -> Vec<io::Error> {
        if self.keep_days == 0 {
            return Vec::new();
        }
        let entries = match fs::read_dir(&self.folder) {
            Ok(entries) => entries,
            Err(error) => return vec![explain("look for old logs in", &self.folder, &error)],
        };
        let is_old = |day| today.duration_since(day).as_hours() / 24 > self.keep_days.into();
        entries
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
            .map(|entry| entry.path())
            .filter(|path| self.day_of(path).is_some_and(is_old))
            .filter_map(|path| {
                // Another process that shares the folder may have been quicker.
                let error = delete_if_log(&path).err()?;
                (error.kind() != io::ErrorKind::NotFound)
                    .then(|| explain("delete the old log", &path, &error))
            })
            .collect()
    }

    fn open_day(&self, day: Date) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(self.path(day))?;
        // A crash or a full disk can leave half a line, which must not spoil the next.
        if file.metadata()?.len() > 0 {
            let mut last = [0];
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
            if last != *b"\n" {
                file.write_all(b"\n")?;
            }
        }
        Ok(file)
    }

    fn path(&self, day: Date) -> PathBuf {
        self.folder.join(format!("{}-{day}.jsonl", self.name))
    }

    fn day_of(&self, path: &Path) -> Option<Date> {
        let rest = path.file_stem()?.to_str()?.strip_prefix(&self.name)?;
        let day = rest.strip_prefix('-')?.parse().ok()?;
        (self.path(day) == path).then_some(day)
    }
}

/// A name alone does not prove whose file it is.
fn delete_if_log(path: &Path) -> io::Result<()> {
    let mut start = Vec::new();
    File::open(path)?
        .take(SIGNATURE.len() as u64)
        .read_to_end(&mut start)?;
    if start.is_empty() || start == SIGNATURE {
        fs::remove_file(path)?;
    }
    Ok(())
}

fn explain(action: &str, path: &Path, error: &io::Error) -> io::Error {
    let message = format!("cannot {action} {}: {error}", path.display());
    io::Error::new(error.kind(), message)
}
