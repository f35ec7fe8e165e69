//! The options that name an MQTT broker, and their checks.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use http::Uri;
use rumqttc::{MqttOptions, TlsConfiguration, Transport};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use veilsum_common::Error;
use veilsum_common::text::quote;
use veilsum_folder::Folder;
use veilsum_tabular::Source;

use super::mqtt::Subscription;
use crate::tell;

const PASSWORD_VARIABLE: &str = "VEILSUM_MQTT_PASSWORD";

/// The most that MQTT allows. The client drops the connection at a longer packet, which the broker would then deliver for ever.
const MAX_PACKET_BYTES: usize = (1 << 28) - 1;

#[derive(Args)]
#[command(next_help_heading = "MQTT")]
pub(super) struct Broker {
    /// Take the lines from this broker, such as mqtts://broker.example.org or mqtt://localhost:1883
    #[arg(long = "mqtt", value_name = "URL", requires = "topics")]
    url: Option<String>,
    /// A topic to subscribe to, which may have + and #; may be repeated
    #[arg(long = "topic", value_name = "TOPIC", requires = "url")]
    topics: Vec<String>,
    /// The user's name at the broker; the password comes from VEILSUM_MQTT_PASSWORD or --password-file
    #[arg(long, value_name = "NAME", requires = "url")]
    user: Option<String>,
    /// A file with the user's password
    #[arg(long, value_name = "FILE", requires = "user")]
    password_file: Option<PathBuf>,
    /// Send the password without TLS even to another machine
    #[arg(long, requires = "user")]
    allow_plaintext_password: bool,
    /// Trust only the authorities in this PEM file [default: those of the system]
    #[arg(long, value_name = "FILE", requires = "url")]
    ca_file: Option<PathBuf>,
    /// The name of the agent's session at the broker [default: one from the gateway's card]
    #[arg(long, value_name = "ID", requires = "url", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    client_id: Option<String>,
}

impl Broker {
    /// What to subscribe to, if the lines come from a broker.
    pub(super) fn subscription(&self, folder: &Folder) -> Result<Option<Subscription>, Error> {
        let Some(url) = &self.url else { return Ok(None) };
        let (host, port, has_tls) = parse(url)?;
        check_topics(&self.topics)?;
        let id = match &self.client_id {
            Some(id) => id.clone(),
            // Every broker takes up to 23 letters and digits.
            None => format!("veilsum{}", &hex::encode(folder.card()?.key)[..16]),
        };
        let mut options = MqttOptions::new(id, &host, port);
        options.set_clean_session(false).set_manual_acks(true).set_keep_alive(Duration::from_secs(30));
        options.set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
        if has_tls {
            options.set_transport(Transport::Tls(TlsConfiguration::Rustls(tls(self.ca_file.as_deref())?)));
        } else if self.ca_file.is_some() {
            return Err(Error::new("--ca-file has no effect on mqtt://, which has no TLS", "use mqtts://"));
        }
        let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let (is_exposed, password) = (!has_tls && !is_local, self.password()?);
        if is_exposed && password.is_some() && !self.allow_plaintext_password {
            let cause = format!("the password would go to {} in the clear", quote(&host));
            return Err(Error::new(
                cause,
                "use mqtts://, or on a network that you trust give --allow-plaintext-password",
            ));
        }
        if is_exposed {
            tell("warning", "mqtt:// carries the readings in the clear; use mqtts:// unless you trust the network");
        }
        if let Some(user) = &self.user {
            options.set_credentials(user, password.unwrap_or_default());
        }
        Ok(Some(Subscription { options, url: url.clone(), topics: self.topics.clone() }))
    }

    fn password(&self) -> Result<Option<String>, Error> {
        if let Some(path) = &self.password_file {
            return Ok(Some(Source::open_text(path)?.read_text()?.trim_end_matches('\n').to_owned()));
        }
        match std::env::var_os(PASSWORD_VARIABLE).filter(|password| !password.is_empty()).map(|own| own.into_string()) {
            Some(_) if self.user.is_none() => {
                Err(Error::new(format!("{PASSWORD_VARIABLE} is set, but there is no user"), "give --user, or unset it"))
            }
            Some(Err(_)) => Err(Error::new(format!("{PASSWORD_VARIABLE} is not UTF-8"), "set it again")),
            password => Ok(password.and_then(Result::ok)),
        }
    }
}

/// The host, the port and whether there is TLS. No error shows the URL, as it may hold a password.
fn parse(url: &str) -> Result<(String, u16, bool), Error> {
    if url.contains('@') {
        let fix = format!("others can read a command line, so give --user, and --password-file or {PASSWORD_VARIABLE}");
        return Err(Error::new("the broker's URL has a user or a password in it", fix));
    }
    let parts = url.parse::<Uri>().ok().and_then(|uri| {
        let has_tls = ["mqtt", "mqtts"].iter().position(|&scheme| uri.scheme_str() == Some(scheme))? == 1;
        let (host, authority) = (uri.host().filter(|host| !host.is_empty())?, uri.authority()?);
        let port = if authority == host { [1883, 8883][usize::from(has_tls)] } else { uri.port_u16()? };
        let is_bare = matches!(uri.path(), "" | "/") && uri.query().is_none() && !url.contains('#');
        is_bare.then(|| (host.trim_matches(['[', ']']).to_ascii_lowercase(), port, has_tls))
    });
    let fix = "write it as mqtts://HOST[:PORT] or mqtt://HOST[:PORT], and give topics with --topic";
    parts.ok_or_else(|| Error::new("--mqtt is not the URL of a broker", fix))
}

fn check_topics(topics: &[String]) -> Result<(), Error> {
    for (position, topic) in topics.iter().enumerate() {
        if !rumqttc::valid_filter(topic) {
            let fix = "write + for one whole level, and # only as the last level";
            return Err(Error::new(format!("{} is not a topic", quote(topic)), fix));
        }
        // Another agent of the group would get a stream's events, or those that this one has recorded and not acknowledged.
        if topic.starts_with("$share/") {
            return Err(Error::new(
                "agents cannot share a subscription",
                "give each agent the topics of its own streams",
            ));
        }
        if let Some(other) = topics[..position].iter().find(|other| overlap(other, topic)) {
            let cause =
                format!("the topics {} and {} overlap, so a message could come twice", quote(other), quote(topic));
            return Err(Error::new(cause, "keep one of them, or narrow one"));
        }
    }
    Ok(())
}

/// Whether some topic matches both filters. A topic is a filter that matches itself alone.
pub(super) fn overlap(one: &str, other: &str) -> bool {
    let (mut one, mut other) = (one.split('/'), other.split('/'));
    loop {
        match (one.next(), other.next()) {
            (Some("#"), _) | (_, Some("#")) | (None, None) => return true,
            (Some(one), Some(other)) if one == other || one == "+" || other == "+" => {}
            _ => return false,
        }
    }
}

fn tls(ca_file: Option<&Path>) -> Result<Arc<ClientConfig>, Error> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = ca_file {
        let source = Source::open_text(path)?;
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(source.read_text()?.as_bytes()).flatten());
    } else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    if roots.is_empty() {
        let place = ca_file.map_or("this system".to_owned(), |path| path.display().to_string());
        let fix = "give --ca-file the PEM file of the authority that signed the broker's certificate";
        return Err(Error::new(format!("{place} has no authority's certificate"), fix));
    }
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(format!("cannot set up TLS: {error}"), "report this as a bug"))?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}
