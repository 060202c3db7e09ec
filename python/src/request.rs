//! Requests.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use reqflow::http::header::CONTENT_TYPE;
use reqflow::job::parse;
use reqflow::{FileSink, Multipart, Part, Priority, Upload};

use crate::callback::{Callback, classifier, retry};
use crate::convert::{
    Any, bytes, duration, expected, fold_keywords, header_map, invalid, items, pairs, timeout,
    to_headers, unknown_keyword,
};
use crate::guarded;
use crate::json::dumps;
use crate::response::Response;

/// One request, and how it wants to be treated. `RequestOptions` lists the keywords.
///
/// A bad URL raises nothing here: it fails that request, and the rest of its batch goes on.
#[pyclass(frozen, module = "reqflow")]
pub(crate) struct Request(pub(crate) reqflow::Request);

/// The caller's own object.
struct Meta(Py<PyAny>);

#[pymethods]
impl Request {
    #[new]
    #[pyo3(signature = (method, url, **options))]
    fn new(method: &str, url: &str, options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let request = reqflow::Request::new(parse::method(method).map_err(invalid)?, url);
        let draft = Draft {
            request,
            body: None,
            form: None,
            files: None,
        };
        fold_keywords(options, draft, Draft::with)?
            .finish()
            .map(Self)
    }

    /// The method, in upper case.
    #[getter]
    fn method(&self) -> &str {
        self.0.method().as_str()
    }

    /// The URL as it is sent, or as it was given if it could not be read.
    #[getter]
    fn url(&self) -> &str {
        self.0.url()
    }

    /// Its own headers, without the client's.
    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        to_headers(py, self.0.header_map())
    }

    /// The body. It is empty if it is streamed from files.
    #[getter]
    fn body<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, self.0.body_bytes())
    }

    /// Its label.
    #[getter]
    fn tag(&self) -> Option<&str> {
        self.0.tag_str()
    }

    /// The key that it counts against.
    #[getter]
    fn key(&self) -> Option<&str> {
        self.0.key_str()
    }

    /// The caller's own object, which is never sent.
    #[getter]
    fn meta(&self) -> Option<&Py<PyAny>> {
        self.0.data_ref().map(|Meta(object)| object)
    }

    /// Whether it may be sent again after an attempt that may have run.
    #[getter]
    fn idempotent(&self) -> bool {
        self.0.is_idempotent()
    }

    fn __repr__(&self) -> String {
        format!("<{:?}>", self.0)
    }
}

/// The request that a `Request` or a URL stands for.
pub(crate) fn extract(value: &Any<'_>) -> PyResult<reqflow::Request> {
    if let Ok(url) = value.cast::<PyString>() {
        Ok(reqflow::Request::get(url.to_str()?))
    } else if let Ok(request) = value.cast::<Request>() {
        Ok(request.get().0.clone())
    } else {
        Err(expected("a URL or a Request", value))
    }
}

/// A request whose body is set last, so that the order of the keywords does not matter.
struct Draft<'py> {
    request: reqflow::Request,
    body: Option<Body>,
    form: Option<Vec<(String, String)>>,
    files: Option<Vec<(String, Any<'py>)>>,
}

enum Body {
    Json(String),
    Bytes(reqflow::Bytes),
    File(PathBuf),
}

impl<'py> Draft<'py> {
    fn with(mut self, keyword: &str, value: &Any<'py>) -> PyResult<Self> {
        match keyword {
            "json" | "body" if self.body.is_some() => return Err(two_bodies()),
            "json" => self.body = Some(Body::Json(dumps(value)?)),
            "body" if is_path(value)? => self.body = Some(Body::File(value.extract()?)),
            "body" => self.body = Some(Body::Bytes(bytes(value)?)),
            "form" => self.form = Some(pairs(value)?),
            "files" => self.files = Some(items(value)?),
            _ => self.request = set(self.request, keyword, value)?,
        }
        Ok(self)
    }

    fn finish(self) -> PyResult<reqflow::Request> {
        let request = self.request;
        Ok(match (self.body, self.form, self.files) {
            (None, None, None) => request,
            (Some(Body::Json(json)), None, None) => {
                match request.header_map().contains_key(CONTENT_TYPE) {
                    true => request.body(json),
                    false => request.body(json).header(CONTENT_TYPE, "application/json"),
                }
            }
            (Some(Body::Bytes(bytes)), None, None) => request.body(bytes),
            (Some(Body::File(path)), None, None) => request.upload(Upload::file(path)),
            (None, Some(fields), None) => request.form(&fields),
            (None, fields, Some(files)) => {
                let fields = fields.into_iter().flatten();
                let mut form =
                    fields.fold(Multipart::new(), |form, (name, text)| form.text(name, text));
                for (name, file) in files {
                    form = form.part(name, part(&file)?);
                }
                request.multipart(form)
            }
            _ => return Err(two_bodies()),
        })
    }
}

fn two_bodies() -> PyErr {
    invalid("a request has one body: json, body, or form and files")
}

fn is_path(value: &Any<'_>) -> PyResult<bool> {
    value.hasattr(pyo3::intern!(value.py(), "__fspath__"))
}

/// A path, or a file's name, its content and perhaps its type.
fn part(file: &Any<'_>) -> PyResult<Part> {
    let named = |name: String, content: Any<'_>| match is_path(&content)? {
        true => Ok(Part::file(content.extract::<PathBuf>()?).file_name(name)),
        false => bytes(&content).map(|bytes| Part::new(bytes).file_name(name)),
    };
    if is_path(file)? {
        Ok(Part::file(file.extract::<PathBuf>()?))
    } else if let Ok((name, content)) = file.extract() {
        named(name, content)
    } else if let Ok((name, content, kind)) = file.extract::<(_, _, String)>() {
        Ok(named(name, content)?.content_type(kind))
    } else {
        Err(expected(
            "a Path or (name, content) for each of files",
            file,
        ))
    }
}

fn set(request: reqflow::Request, keyword: &str, value: &Any<'_>) -> PyResult<reqflow::Request> {
    Ok(match keyword {
        "params" => request.query(&pairs(value)?),
        "headers" => request.headers(header_map(value)?),
        "auth" => {
            let (user, password): (String, String) = value.extract()?;
            request.basic_auth(&user, &password)
        }
        "bearer" => request.bearer_auth(value.extract()?),
        "timeout" => request.timeout(timeout(value)?),
        "deadline" => request.deadline(duration(value)?),
        "delay" => request.delay(duration(value)?),
        "key" => request.key(value.extract::<&str>()?),
        "cost" => request.cost(value.extract()?),
        "cost_from" => {
            let read = Callback::new(value)?;
            request.cost_from(move |reply| {
                read.call(|read| guarded::call(read, (Response(reply.clone()),))?.extract())
            })
        }
        "priority" => request.priority(match value.extract()? {
            "low" => Priority::Low,
            "normal" => Priority::Normal,
            "high" => Priority::High,
            _ => return Err(invalid(r#"write "low", "normal" or "high""#)),
        }),
        "idempotent" => request.idempotent(value.extract()?),
        "retries" => request.retry(retry(value)?),
        "max_redirects" => request.max_redirects(value.extract()?),
        "decompress" => request.decompress(value.extract()?),
        "classify" => request.classify(classifier(value)?),
        "save" => request.sink(FileSink::new(value.extract::<PathBuf>()?)),
        "discard_body" if value.extract()? => request.discard_body(),
        "discard_body" => request,
        "tag" => request.tag(value.extract::<&str>()?),
        "meta" => request.data(Meta(value.clone().unbind())),
        _ => return Err(unknown_keyword()),
    })
}
