//! The handler that makes a server a proxy.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::{HeaderValue, Method, Uri, header};

use crate::http1::encode_head;
use crate::reply::Relay;
use crate::{Received, Reply};

pub(crate) fn handler(credentials: Option<&str>) -> impl Fn(&Received) -> Reply + use<> {
    let expected = credentials.map(|pair| format!("Basic {}", BASE64_STANDARD.encode(pair)));
    move |request| {
        if expected.is_some() && request.header("proxy-authorization") != expected.as_deref() {
            return Reply::status(407).header("proxy-authenticate", "Basic realm=\"proxy\"");
        }
        relay(request).unwrap_or_else(|| Reply::status(400))
    }
}

fn relay(request: &Received) -> Option<Reply> {
    let uri: Uri = request.target.parse().ok()?;
    let port = uri.port_u16()?;
    let (mut reply, preface) = if request.method == Method::CONNECT {
        (Reply::raw("HTTP/1.1 200 Connected\r\n\r\n"), Vec::new())
    } else {
        let mut headers = request.headers.clone();
        headers.remove(header::PROXY_AUTHORIZATION);
        headers.remove("proxy-connection");
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        let first_line = format!("{} {} HTTP/1.1", request.method, uri.path_and_query()?);
        let head = encode_head(&first_line, &headers);
        (Reply::raw(""), [&head[..], &request.body].concat())
    };
    reply.relay = Some(Relay { port, preface });
    Some(reply)
}
