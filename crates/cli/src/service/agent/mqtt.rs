//! An agent's session at an MQTT broker.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use rumqttc::{
    Client, ConnectReturnCode, ConnectionError, Event, MqttOptions, Packet, Publish, QoS, StateError, SubAck,
    SubscribeFilter, SubscribeReasonCode, TlsError,
};
use veilsum_client::agent::{Delivery, Inlet};
use veilsum_common::Error;
use veilsum_common::text::{quote, quote_list};

use super::broker::overlap;
use crate::tell;

/// Room for an acknowledgement of every id, so that the agent never waits for the connection.
const QUEUED_REQUESTS: usize = 1 << 16;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A connection that has lasted this long starts the pauses again. Two clients with one id throw each other out sooner.
const STABLE: Duration = Duration::from_secs(60);

pub(super) struct Subscription {
    pub(super) options: MqttOptions,
    pub(super) url: String,
    pub(super) topics: Vec<String>,
}

/// What has been said once, and need not be said again.
#[derive(Default)]
struct Told {
    subscribed: bool,
    of_qos_0: bool,
    of_other_topic: bool,
    failure: Option<Error>,
}

impl Subscription {
    /// Hands the broker's messages to `inlet`, and connects again whenever the connection is lost.
    pub(super) fn run(&self, inlet: &Inlet) {
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        let pauses = pauses.with_jitter().without_max_times();
        let (mut told, mut backoff) = (Told::default(), pauses.build());
        while !inlet.is_stopped() {
            let start = std::time::Instant::now();
            let (problem, is_lasting) = self.listen(inlet, &mut told);
            // At the start it is a slip in the options. Later the broker's operator may yet put it right.
            if is_lasting && !told.subscribed {
                return inlet.fail(problem);
            }
            if told.failure.as_ref() != Some(&problem) {
                tell(
                    "warning",
                    &problem.clone().with_fix(format!("{}; the agent tries again", problem.fix())).to_string(),
                );
            }
            told.failure = Some(problem);
            if start.elapsed() > STABLE {
                backoff = pauses.build();
            }
            std::thread::sleep(backoff.next().unwrap_or(LONGEST_PAUSE));
        }
    }

    /// Runs one connection. Returns why it ended, and whether a second try would end the same way.
    fn listen(&self, inlet: &Inlet, told: &mut Told) -> (Error, bool) {
        // With a client for each connection, an acknowledgement never reaches a session in which its id is another's.
        let (client, mut connection) = Client::new(self.options.clone(), QUEUED_REQUESTS);
        connection.eventloop.network_options.set_tcp_nodelay(true);
        let filters = self.topics.iter().map(|topic| SubscribeFilter::new(topic.clone(), QoS::AtLeastOnce));
        if let Err(error) = client.try_subscribe_many(filters) {
            return (Error::new(format!("cannot subscribe: {error}"), "check the topics"), true);
        }
        for event in connection.iter() {
            match event {
                Ok(Event::Incoming(Packet::ConnAck(reply))) if !reply.session_present => inlet.begin_session(),
                Ok(Event::Incoming(Packet::SubAck(reply))) => {
                    if let Err(problem) = self.check_granted(&reply) {
                        return (problem, true);
                    }
                    tell("note", &format!("subscribed to {} at {}", quote_list(&self.topics), self.url));
                    (told.subscribed, told.failure) = (true, None);
                }
                // After a stop the connection stays up for the last acknowledgements.
                Ok(Event::Incoming(Packet::Publish(message))) if !inlet.is_stopped() => {
                    self.deliver(message, &client, inlet, told);
                }
                Ok(_) => {}
                Err(error) => return self.describe(&error),
            }
        }
        self.describe(&ConnectionError::RequestsDone)
    }

    fn check_granted(&self, reply: &SubAck) -> Result<(), Error> {
        let is_granted =
            |position: usize| reply.return_codes.get(position) == Some(&SubscribeReasonCode::Success(QoS::AtLeastOnce));
        let Some(refused) = (0..self.topics.len()).find(|&position| !is_granted(position)) else { return Ok(()) };
        let cause = format!("{} does not grant {} at QoS 1", self.url, quote(&self.topics[refused]));
        Err(Error::new(cause, "let the user read that topic, and allow QoS 1 at the broker"))
    }

    fn deliver(&self, mut message: Publish, client: &Client, inlet: &Inlet, told: &mut Told) {
        let (source, mut payload) = (format!("topic {}", quote(&message.topic)), std::mem::take(&mut message.payload));
        if message.qos == QoS::AtMostOnce && !std::mem::replace(&mut told.of_qos_0, true) {
            tell(
                "warning",
                &format!("{source} is published at QoS 0, which is lost while the agent is away; publish at QoS 1"),
            );
        }
        // The broker's session keeps the topics of earlier runs.
        if !self.topics.iter().any(|filter| overlap(filter, &message.topic)) {
            payload.clear();
            if !std::mem::replace(&mut told.of_other_topic, true) {
                tell(
                    "note",
                    &format!("the broker still sends {source} for an earlier --topic; such messages are dropped"),
                );
            }
        }
        let (id, client) = ((message.qos != QoS::AtMostOnce).then_some(message.pkid), client.clone());
        let (is_duplicate, is_retained) = (message.dup, message.retain);
        // If the connection is gone, the broker delivers the message again, and the agent knows it.
        let acknowledge = Box::new(move || _ = client.try_ack(&message));
        inlet.deliver(source, &payload, Delivery { id, is_duplicate, is_retained, acknowledge });
    }

    fn describe(&self, error: &ConnectionError) -> (Error, bool) {
        let url = &self.url;
        let (cause, fix, is_lasting) = match error {
            ConnectionError::ConnectionRefused(
                ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized,
            ) => (format!("{url} refuses the user or the password"), "check --user and the password", true),
            ConnectionError::ConnectionRefused(ConnectReturnCode::BadClientId) => {
                (format!("{url} refuses the client's id"), "give another with --client-id", true)
            }
            ConnectionError::ConnectionRefused(ConnectReturnCode::RefusedProtocolVersion) => {
                (format!("{url} does not speak MQTT 3.1.1"), "allow that version at the broker", true)
            }
            ConnectionError::Tls(TlsError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => (
                format!("TLS with {url} failed: {error}"),
                "check that the port has TLS, that the host is the name on its certificate, and --ca-file",
                true,
            ),
            ConnectionError::MqttState(StateError::ConnectionAborted) => (
                format!("{url} has closed the connection"),
                "check that it is running, that mqtt:// or mqtts:// suits the port, and that no other client has this --client-id",
                false,
            ),
            _ => (
                format!("cannot reach {url}: {error}"),
                "check that the broker is running, and that mqtt:// or mqtts:// suits the port",
                false,
            ),
        };
        (Error::new(cause, fix), is_lasting)
    }
}
