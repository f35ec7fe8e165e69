//! The web pages whose scripts may call a route.

use std::time::Duration;

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, Method, Uri};
use tower_http::cors::{AllowOrigin, CorsLayer};
use veilsum_common::Error;

/// How long a browser may go by one preflight.
const PREFLIGHT_LIFE: Duration = Duration::from_secs(24 * 3600);

/// CORS for `origins`. No route goes by cookies, so none are allowed.
pub(super) fn cors(origins: &[String]) -> Result<CorsLayer, Error> {
    let named = origins.iter().filter(|text| *text != "*").map(|text| origin(text)).collect::<Result<Vec<_>, _>>()?;
    Ok(CorsLayer::new()
        .allow_origin(if named.len() < origins.len() { AllowOrigin::any() } else { AllowOrigin::list(named) })
        .allow_methods(Method::POST)
        .allow_headers([CONTENT_TYPE])
        .expose_headers([RETRY_AFTER])
        .max_age(PREFLIGHT_LIFE))
}

/// An origin as browsers spell it: in lower case, with no slash at its end and no default port.
fn origin(text: &str) -> Result<HeaderValue, Error> {
    let spelled = text.to_ascii_lowercase().parse::<Uri>().ok().and_then(|url| {
        let (scheme, host) = (url.scheme_str()?, url.host().filter(|host| !host.contains('*'))?);
        let port = url.port_u16().filter(|&port| !matches!((scheme, port), ("http", 80) | ("https", 443)));
        let port = port.map_or(String::new(), |port| format!(":{port}"));
        (url.path_and_query()? == "/").then(|| format!("{scheme}://{host}{port}"))?.parse().ok()
    });
    spelled.ok_or_else(|| {
        Error::new(
            format!("{text:?} is not an origin"),
            "give each page's scheme and whole host name, and no path, such as \"https://app.example\"; \"*\" is any page",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_spelled_as_browsers_send_it() {
        for (typed, sent) in [
            ("https://App.example/", "https://app.example"),
            ("https://app.example:443", "https://app.example"),
            ("http://[::1]:443", "http://[::1]:443"),
            ("capacitor://localhost", "capacitor://localhost"),
        ] {
            assert_eq!(origin(typed).unwrap(), sent);
        }
        for typed in ["app.example", "https://app.example/app", "https://*.example", "https://a.example?b", "null", ""]
        {
            assert!(origin(typed).is_err(), "{typed}");
        }
    }
}
