//! A form of texts and files, as `multipart/form-data` (RFC 7578).

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use http::HeaderValue;

use super::Upload;

/// A form of texts and files, which is streamed as `multipart/form-data`.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use reqflow_core::{Multipart, Part, Request};
///
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("call.mp3");
/// # std::fs::write(&path, "sound")?;
/// let form = Multipart::new()
///     .text("purpose", "transcription")
///     .part("audio", Part::file(path).content_type("audio/mpeg"));
/// client.send(Request::post("https://api.example/files").multipart(form)).await?;
///
/// let body = String::from_utf8(mock.sent()[0].body.to_vec())?;
/// assert!(body.contains(r#"name="audio"; filename="call.mp3""#));
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Multipart(Vec<(String, Part)>);

/// The value of one field of a [`Multipart`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Part {
    content: Upload,
    file_name: Option<String>,
    content_type: Option<String>,
}

impl Multipart {
    /// A form with no fields.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a field of text.
    pub fn text(self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.part(name, Part::new(text.into()))
    }

    /// Adds any field. Fields keep their order, and names may repeat.
    pub fn part(mut self, name: impl Into<String>, part: Part) -> Self {
        self.0.push((name.into(), part));
        self
    }

    /// The form's `Content-Type`, and the pieces of its body.
    pub(crate) fn encode(self) -> Result<(String, Vec<Upload>), &'static str> {
        // A content that held the boundary could add fields, so it must be past guessing.
        let keys = RandomState::new();
        let boundary = format!("{:016x}{:016x}", keys.hash_one(0), keys.hash_one(1));
        let mut pieces = Vec::new();
        for (name, part) in self.0 {
            let head = format!("--{boundary}\r\n{}\r\n", part.head(&name)?);
            pieces.extend([head.into(), part.content, "\r\n".into()]);
        }
        pieces.push(format!("--{boundary}--\r\n").into());
        Ok((format!("multipart/form-data; boundary={boundary}"), pieces))
    }
}

impl Part {
    /// Bytes, text or any [`Upload`], with no file name or type.
    pub fn new(content: impl Into<Upload>) -> Self {
        Self {
            content: content.into(),
            file_name: None,
            content_type: None,
        }
    }

    /// A [file](Upload::file), under the last segment of its path.
    pub fn file(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let name = path.file_name().unwrap_or_default();
        Self::new(Upload::file(path)).file_name(name.to_string_lossy())
    }

    /// Sets the file name, by which most servers tell a file from a text.
    pub fn file_name(mut self, name: impl Into<String>) -> Self {
        self.file_name = Some(name.into());
        self
    }

    /// Sets the type. That of a part with a file name is `application/octet-stream` by default.
    pub fn content_type(mut self, content_type: impl Into<String>) -> Self {
        self.content_type = Some(content_type.into());
        self
    }

    fn head(&self, name: &str) -> Result<String, &'static str> {
        let mut head = format!("Content-Disposition: form-data; name={}", quote(name));
        let mut content_type = self.content_type.as_deref();
        if let Some(file_name) = &self.file_name {
            head += &format!("; filename={}", quote(file_name));
            content_type.get_or_insert("application/octet-stream");
        }
        if let Some(content_type) = content_type {
            HeaderValue::from_str(content_type)
                .map_err(|_| "a part's type has a line break or control character in it")?;
            head += &format!("\r\nContent-Type: {content_type}");
        }
        Ok(head + "\r\n")
    }
}

/// Quotes a name as browsers do.
fn quote(name: &str) -> String {
    let name = name.replace('"', "%22");
    format!("\"{}\"", name.replace('\r', "%0D").replace('\n', "%0A"))
}
