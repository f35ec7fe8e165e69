//! The forward proxy that the environment names, read as curl reads it.
//!
//! `ureq` has a reader of its own, which sends HTTPS through `HTTP_PROXY` and knows no ranges in `NO_PROXY`.

use std::net::IpAddr;

use ureq::Proxy;
use veilsum_common::Error;

/// The proxy for requests to `host`, if there is one. Loopback never has one.
pub(crate) fn from_environment(is_https: bool, host: &str) -> Result<Option<Proxy>, Error> {
    choose(is_https, host, |name| std::env::var(name).ok())
}

fn choose(is_https: bool, host: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>, Error> {
    let first_set = |names: &[&'static str]| {
        names.iter().find_map(|&name| Some((name, variable(name).filter(|value| !value.trim().is_empty())?)))
    };
    let host = host.trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if is_loopback || first_set(&["no_proxy", "NO_PROXY"]).is_some_and(|(_, list)| is_listed(host, &list)) {
        return Ok(None);
    }
    // Under CGI, a request's header can set `HTTP_PROXY`, so only the lower case counts.
    let for_scheme = if is_https { &["https_proxy", "HTTPS_PROXY"][..] } else { &["http_proxy"] };
    let Some((name, url)) = first_set(for_scheme).or_else(|| first_set(&["all_proxy", "ALL_PROXY"])) else {
        return Ok(None);
    };
    // The value is not shown, as it may hold a password.
    Proxy::new(url.trim()).map(Some).map_err(|_| {
        Error::new(format!("{name} is not a proxy's URL"), "write it like http://HOST:PORT or socks5h://HOST:PORT")
    })
}

/// Whether `list` has `*`, the host's name or a domain above it, or its address or a range around that.
fn is_listed(host: &str, list: &str) -> bool {
    let name = format!(".{}", host.trim_matches('.')).to_ascii_lowercase();
    let matches = |entry: &str| match host.parse() {
        Ok(ip) => is_in_range(ip, entry).unwrap_or(false),
        Err(_) => name.ends_with(&format!(".{}", entry.trim_matches('.')).to_ascii_lowercase()),
    };
    list.split([',', ' ', '\t']).any(|entry| entry == "*" || matches(entry))
}

fn is_in_range(ip: IpAddr, range: &str) -> Option<bool> {
    let (base, prefix) = range.split_once('/').map_or((range, None), |(base, prefix)| (base, Some(prefix)));
    let (difference, bits) = match (ip, base.trim_matches(['[', ']']).parse().ok()?) {
        (IpAddr::V4(ip), IpAddr::V4(base)) => (u128::from(ip.to_bits() ^ base.to_bits()), 32),
        (IpAddr::V6(ip), IpAddr::V6(base)) => (ip.to_bits() ^ base.to_bits(), 128),
        _ => return None,
    };
    let prefix = prefix.map_or(Some(bits), |prefix| prefix.parse().ok())?;
    Some(difference.unbounded_shr(u32::checked_sub(bits, prefix)?) == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(is_https: bool, host: &str, variables: &[(&str, &str)]) -> Result<Option<String>, Error> {
        let variable = |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).into());
        Ok(choose(is_https, host, variable)?.map(|proxy| proxy.host().into()))
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_then_all_proxy() {
        let all = [
            ("https_proxy", "http://a:1"),
            ("HTTPS_PROXY", "b:1"),
            ("all_proxy", "socks5h://c:1"),
            ("ALL_PROXY", "d:1"),
            ("http_proxy", "e:1"),
            ("HTTP_PROXY", "f:1"),
        ];
        let from =
            |is_https, first: usize| chosen(is_https, "example.org", &all[first..]).unwrap().unwrap_or("-".into());
        assert_eq!((0..6).map(|first| from(true, first)).collect::<String>(), "abcd--");
        assert_eq!((0..6).map(|first| from(false, first)).collect::<String>(), "eeeee-");
        assert_eq!(chosen(true, "example.org", &[("https_proxy", ""), all[3]]).unwrap().unwrap(), "d");
        assert_eq!(chosen(true, "[::1]", &all).unwrap(), None);
        let problem = chosen(true, "example.org", &[("HTTPS_PROXY", "ftp://me:secret@a")]).unwrap_err();
        assert_eq!(problem.cause(), "HTTPS_PROXY is not a proxy's URL");
    }

    #[test]
    fn no_proxy_lists_domains_addresses_and_ranges() {
        let is_direct =
            |host, list| chosen(true, host, &[("HTTPS_PROXY", "a:1"), ("NO_PROXY", list)]).unwrap().is_none();
        let list = "Example.org, .example.net,,10.0.0.0/8 192.0.2.7,2001:db8::/32,198.51.100.0/99";
        for host in ["example.org", "a.b.example.org", "example.net", "10.9.9.9", "192.0.2.7", "[2001:db8::1]"] {
            assert!(is_direct(host, list), "{host}");
        }
        for host in ["notexample.org", "example.org.example", "11.0.0.1", "192.0.2.70", "2001:db9::1", "198.51.100.0"] {
            assert!(!is_direct(host, list) && is_direct(host, "*"), "{host}");
        }
    }
}
