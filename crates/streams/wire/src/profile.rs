//! What is built into a device.

use alloc::vec::Vec;

use veilsum_common::Digest;
use veilsum_core::codec::require;
use veilsum_core::message;
use veilsum_sfss::Round;
use veilsum_validity::Relation;

use crate::{Announcement, Instant, Schema, Timetable, Version};

/// One version of a task, as a device needs it.
///
/// Reading does not check that its parts fit each other. A device takes one only from its maker, from its own storage, or
/// under both servers' signatures.
#[derive(Clone, Debug)]
pub struct Blueprint {
    /// The version's number.
    pub version: Version,
    /// The version's first round.
    pub start: Round,
    /// What is sent.
    pub schema: Schema,
    /// What is proved, if the version's devices are verified.
    pub relation: Option<Relation>,
    /// The most rounds of all measures that the servers take in one upload.
    pub most_rounds: u32,
}

message!(Blueprint = Blueprint { version, start, schema, relation, most_rounds });

/// The task and both servers' keys, as a device's maker has checked them. It is public, but whoever can change it can read all
/// that the device sends.
#[derive(Clone, Debug)]
pub struct Profile<'a> {
    /// The digest of the task's first version.
    pub task: Digest,
    /// Where the leader is, such as `https://leader.example.org:7701`.
    pub leader: &'a str,
    /// In PEM, the certificate on the leader's card. It is empty if a public authority vouches for the leader.
    pub certificate: &'a str,
    /// The leader's and the helper's key for enrolments. Later keys and versions are taken only under the same signers.
    pub servers: [Announcement; 2],
    /// The task's versions so far, oldest first.
    pub blueprints: Vec<Blueprint>,
    /// The task's rounds.
    pub timetable: Timetable,
    /// The seconds after a round's end over which a fleet spreads its reports.
    pub spread_seconds: u32,
    /// No device starts its rounds before this time.
    pub earliest: Instant,
}

message!(Profile<'a> = Profile.checksummed() { task, leader, certificate, servers, blueprints, timetable, spread_seconds, earliest } if |own| {
    require(!own.blueprints.is_empty(), "list of versions")
});
