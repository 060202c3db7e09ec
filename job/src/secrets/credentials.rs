//! What counts as a credential.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqflow_core::Request;
use reqflow_core::http::{HeaderName, HeaderValue, header};

use crate::json::{Fields, text_of};

/// How a word in the name of a credential ends, as in `APIKEY` and `accessToken`.
const ENDINGS: [&str; 12] = [
    "auth",
    "cookie",
    "credential",
    "credentials",
    "key",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "signature",
    "token",
    "webhook",
];

/// The short names of credentials, which are also the ends of other words.
const WORDS: [&str; 5] = ["jwt", "pass", "pat", "pw", "sig"];

/// The keys and tokens that name something, and open nothing.
const HARMLESS: [&str; 9] = [
    "cache",
    "continuation",
    "idempotency",
    "object",
    "page",
    "partition",
    "routing",
    "shard",
    "sort",
];

/// Whether a variable or a parameter is named like a credential.
pub(super) fn is_credential_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    !is_harmless(&name)
        && words.any(|word| WORDS.contains(&word) || ENDINGS.iter().any(|end| word.ends_with(end)))
}

/// Whether a header may hold a credential. It errs towards yes, for where hiding loses nothing.
pub(crate) fn hints_at_credential(name: &HeaderName) -> bool {
    ENDINGS.iter().any(|word| name.as_str().contains(word))
}

fn is_harmless(name: &str) -> bool {
    let kind = name.strip_suffix("key").or(name.strip_suffix("token"));
    kind.is_some_and(|kind| {
        let kind = kind.trim_end_matches(['-', '_']);
        HARMLESS.iter().any(|harmless| kind.ends_with(harmless))
    })
}

/// The credentials in a header that is marked as sensitive.
pub(super) fn in_header(name: &HeaderName, value: &HeaderValue) -> Vec<String> {
    let value = String::from_utf8_lossy(value.as_bytes());
    if is_harmless(name.as_str()) {
        return Vec::new();
    }
    if name == header::COOKIE {
        // Other cookies hold a language or a region, which replies are full of.
        let pairs = value.split(';').filter_map(|pair| pair.split_once('='));
        let secret = pairs.filter(|(name, value)| {
            is_credential_name(name)
                || name.to_ascii_lowercase().contains("sess")
                || value.len() >= 20
        });
        return secret.map(|(_, value)| value.into()).collect();
    }
    match value.split_once(' ') {
        Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") => {
            let pair = BASE64_STANDARD.decode(encoded).unwrap_or_default();
            let pair = String::from_utf8_lossy(&pair);
            let (user, password) = pair.split_once(':').unwrap_or((&pair, ""));
            // Some APIs take their key as the user, with no password or with `X`.
            let secret = if password.len() > 1 { password } else { user };
            vec![encoded.into(), secret.into()]
        }
        Some((scheme, rest))
            if name.as_str().ends_with("authorization")
                || scheme.eq_ignore_ascii_case("bearer") =>
        {
            vec![rest.into()]
        }
        _ => vec![value.into()],
    }
}

/// The values that are named like credentials in a request's query, form or JSON object.
pub(super) fn in_query_and_body(request: &Request) -> Vec<String> {
    let pairs =
        |text| serde_urlencoded::from_str::<Vec<(String, String)>>(text).unwrap_or_default();
    let query = request.url().split_once('?').map(|(_, query)| query);
    let body = str::from_utf8(request.body_bytes()).unwrap_or_default();
    let mut members = match Fields::parse(body) {
        Ok(fields) => (fields.iter())
            .filter_map(|(name, value)| Some((name.into(), text_of(value).ok()?.into())))
            .collect(),
        Err(_) => pairs(body),
    };
    // In a body, that is the name of a thing more often than not.
    members.retain(|(name, _)| name != "key");
    members.extend(query.into_iter().flat_map(pairs));
    let secret = members
        .into_iter()
        .filter(|(name, _)| is_credential_name(name));
    secret.map(|(_, value)| value).collect()
}
