//! Showing a URL without its secrets.

/// A URL as it may appear in a log: without credentials, query values or fragment.
///
/// It works on any text, since a URL that failed to parse can hold secrets too.
///
/// ```
/// let shown = reqflow_core::redact("https://ann:pw@api.example/v1?key=k3y&s3cret#top");
/// assert_eq!(shown, "https://api.example/v1?key=***&***");
/// ```
pub fn redact(url: &str) -> String {
    let scheme = url.find([':', '/', '?', '#', '@']);
    let after_scheme = scheme.and_then(|at| url[at..].strip_prefix(':'));
    let after_scheme = after_scheme.filter(|rest| rest.starts_with(['/', '\\']));
    // Browsers take any number of slashes, of either kind, to lead to the host.
    let is_lead = |c: char| matches!(c, '/' | '\\') || c.is_whitespace();
    let mut rest = after_scheme.unwrap_or(url).trim_start_matches(is_lead);
    let scheme = &url[..url.len() - rest.len()];
    while starts_with_credentials(rest)
        && let Some((_, after)) = rest.split_once('@')
    {
        rest = after;
    }
    let mut parts = rest.split('#').next().unwrap_or("").splitn(2, '?');
    let mut shown = format!("{scheme}{}", parts.next().unwrap_or(""));
    for (at, pair) in parts.flat_map(|query| query.split('&')).enumerate() {
        shown.push(if at == 0 { '?' } else { '&' });
        shown.push_str(pair.find('=').map_or("", |equals| &pair[..=equals]));
        shown.push_str("***");
    }
    shown
}

/// A password with an unescaped `/`, `?` or `#` in it looks like a port that is not a number.
fn starts_with_credentials(text: &str) -> bool {
    let mut authority = text.bytes().take_while(|byte| !b"/?#".contains(byte));
    let mut port = authority.clone().skip_while(|&byte| byte != b':').skip(1);
    authority.any(|byte| byte == b'@')
        || (!text.starts_with('[') && port.any(|byte| !byte.is_ascii_digit()))
}
