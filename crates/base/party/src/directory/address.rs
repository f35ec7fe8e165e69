//! Where a server is reached.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use http::Uri;
use serde::{Deserialize, Serialize};
use veilsum_common::Error;
use veilsum_common::text::quote;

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
    pub fn socket(&self) -> SocketAddr {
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
    type Err = Error;

    fn from_str(text: &str) -> Result<Address, Error> {
        let invalid = || {
            Error::new(format!("{} is not an address", quote(text)), "write HOST:PORT, such as leader.example.org:7701")
        };
        let lower = text.trim().to_ascii_lowercase();
        let uri: Uri = lower.strip_suffix('/').unwrap_or(&lower).parse().map_err(|_| invalid())?;
        let (scheme, authority) = (uri.scheme_str(), uri.authority().ok_or_else(invalid)?);
        let port = match (authority.port_u16(), scheme) {
            (Some(port @ 1..), None | Some("https" | "http")) => port,
            (None, Some("https")) if authority.as_str() == authority.host() => 443,
            _ => return Err(invalid()),
        };
        if lower.contains(['@', '#']) || uri.path_and_query().is_some_and(|path| path != "/") {
            return Err(invalid());
        }
        // A URI allows more than a host name can have.
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let host = match authority.host().strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ip) => ip.parse::<Ipv6Addr>().map_err(|_| invalid())?.to_string(),
            None if authority.host().split('.').all(is_label) => authority.host().to_owned(),
            None => return Err(invalid()),
        };
        if host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
            let fix = "give the name that others reach the server by; it then listens on every interface";
            return Err(Error::new(format!("{} cannot be connected to", quote(text)), fix));
        }
        let address = Address { is_plain: scheme == Some("http"), host, port };
        if address.is_plain && !address.is_loopback() {
            return Err(Error::new(
                format!("{} is plain HTTP, which is refused except on loopback", quote(text)),
                "use https://",
            ));
        }
        Ok(address)
    }
}

/// Writes the address as the start of a URL.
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
        text.parse().map_err(|problem: Error| format!("{}; {}", problem.cause(), problem.fix()))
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
            ("127.1:7701/", "https://127.1:7701", "0.0.0.0:7701"),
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
        for text in [
            "",
            "example.org",
            "a:0",
            "a:99999",
            "ftp://a:1",
            "a:1/path",
            "localhost@a:1",
            "0.0.0.0:1",
            "::1:9",
            "localhost.:1",
            "[a]:1",
            "https://a/#b",
        ] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
