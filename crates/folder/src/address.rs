//! Where a server is reached.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use veilsum_task::Problem;
use veilsum_task::text::quote;

/// `HOST:PORT` or `https://HOST[:PORT]`, or `http://` on loopback.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address {
    is_plain: bool,
    /// A name, or an IP address without brackets.
    host: String,
    port: u16,
}

impl Address {
    /// The name or IP address.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether it is this machine's own.
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// What a server at this address listens on by default: only loopback, or every interface.
    pub(crate) fn socket(&self) -> SocketAddr {
        let ip = match self.host.parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() => ip,
            Ok(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
            _ if self.is_loopback() => Ipv4Addr::LOCALHOST.into(),
            _ => Ipv4Addr::UNSPECIFIED.into(),
        };
        SocketAddr::new(ip, self.port)
    }

    /// How this machine reaches a server that listens on `socket`, if it can without leaving loopback.
    pub fn local(socket: SocketAddr) -> Option<Address> {
        let ip: IpAddr = match socket.ip() {
            ip if ip.is_loopback() => ip,
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            _ => return None,
        };
        Some(Address { is_plain: true, host: ip.to_string(), port: socket.port() })
    }
}

impl FromStr for Address {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Address, Problem> {
        let invalid = || {
            Problem::new(
                format!("{} is not an address", quote(text)),
                "write HOST:PORT, such as leader.example.org:7701",
            )
        };
        let lower = text.trim().to_ascii_lowercase();
        let (scheme, rest) = lower.split_once("://").unwrap_or(("", &lower));
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let (host, port) = match (rest.rsplit_once(':').filter(|_| !rest.ends_with(']')), scheme) {
            (Some((host, port)), "" | "https" | "http") => {
                (host, port.parse().ok().filter(|&port| port > 0).ok_or_else(invalid)?)
            }
            (None, "https") => (rest, 443),
            _ => return Err(invalid()),
        };
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ip) => ip.parse::<Ipv6Addr>().map_err(|_| invalid())?.to_string(),
            None if host.split('.').all(is_label) => host.to_owned(),
            None => return Err(invalid()),
        };
        if host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
            let fix = "give the name that others reach the server by; it then listens on every interface";
            return Err(Problem::new(format!("{} cannot be connected to", quote(text)), fix));
        }
        let address = Address { is_plain: scheme == "http", host, port };
        if address.is_plain && !address.is_loopback() {
            return Err(Problem::new(
                format!("{} is plain HTTP, which is refused except on loopback", quote(text)),
                "use https://",
            ));
        }
        Ok(address)
    }
}

/// As the start of a URL.
impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_plain { "http" } else { "https" };
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(formatter, "{scheme}://{open}{}{close}:{}", self.host, self.port)
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Address, String> {
        text.parse().map_err(|problem: Problem| format!("{}; {}", problem.cause(), problem.fix()))
    }
}

impl From<Address> for String {
    fn from(address: Address) -> String {
        address.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_https_except_on_loopback() {
        let cases = [
            ("Leader.Example.org:7701", "https://leader.example.org:7701", "0.0.0.0:7701"),
            ("https://example.org/", "https://example.org:443", "0.0.0.0:443"),
            ("http://localhost:80", "http://localhost:80", "127.0.0.1:80"),
            ("http://[::1]:9", "http://[::1]:9", "[::1]:9"),
        ];
        for (text, url, socket) in cases {
            let address: Address = text.parse().unwrap();
            assert_eq!((address.to_string(), address.socket().to_string()), (url.into(), socket.into()));
        }
        for text in ["http://example.org:80", "http://127.0.0.1.example.org:80"] {
            assert!(text.parse::<Address>().unwrap_err().cause().contains("plain HTTP"));
        }
        for text in
            ["", "example.org", "a:0", "a:99999", "ftp://a:1", "a:1/path", "localhost@a:1", "0.0.0.0:1", "::1:9"]
        {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
