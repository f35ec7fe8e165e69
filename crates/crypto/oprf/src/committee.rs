//! The servers, and the sets of them that can evaluate.

use std::fmt;

use crate::Error;
use veilsum_core::codec::require;
use veilsum_core::fields;

/// Replicated shares and material both grow with the number of quorums.
const MAX_SERVERS: u8 = 10;

/// T servers, numbered from 1, of which any t suffice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Committee {
    servers: u8,
    threshold: u8,
}

fields!(Committee { servers, threshold } if |own| require(Committee::new(own.servers, own.threshold).is_ok(), "threshold"));

/// Exactly t of a committee's servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quorum {
    committee: Committee,
    /// Bit n − 1 is for server n.
    members: u16,
}

fields!(Quorum { committee, members } if |Quorum { committee, members }| {
    require(members >> committee.servers == 0 && members.count_ones() == u32::from(committee.threshold), "quorum")
});

impl Committee {
    /// From 2 to 10 servers, and a threshold from 2 to their number.
    pub fn new(servers: u8, threshold: u8) -> Result<Committee, Error> {
        if (2..=servers).contains(&threshold) && servers <= MAX_SERVERS {
            return Ok(Committee { servers, threshold });
        }
        let fix = format!("choose 2 to {MAX_SERVERS} servers, and a threshold from 2 to their number");
        Err(Error::new(format!("there can be no threshold of {threshold} among {servers} servers"), fix))
    }

    /// T.
    pub fn servers(self) -> u8 {
        self.servers
    }

    /// t.
    pub fn threshold(self) -> u8 {
        self.threshold
    }

    /// Every quorum.
    pub fn quorums(self) -> impl Iterator<Item = Quorum> {
        self.sets(self.threshold).map(move |members| Quorum { committee: self, members })
    }

    /// The quorum of these servers.
    pub fn quorum(self, servers: &[u8]) -> Result<Quorum, Error> {
        let is_it = |quorum: &Quorum| quorum.members().all(|member| servers.contains(&member));
        self.quorums().find(is_it).filter(|_| servers.len() == usize::from(self.threshold)).ok_or_else(|| {
            let fix = format!("name {} different servers from 1 to {}", self.threshold, self.servers);
            Error::new(format!("the servers {servers:?} are no quorum"), fix)
        })
    }

    /// Every set of so many servers, as bits.
    pub(crate) fn sets(self, size: u8) -> impl Iterator<Item = u16> {
        (0..1u16 << self.servers).filter(move |set| set.count_ones() == u32::from(size))
    }
}

pub(crate) fn is_in(set: u16, server: u8) -> bool {
    (1..=MAX_SERVERS).contains(&server) && set >> (server - 1) & 1 == 1
}

impl Quorum {
    /// The quorum's servers' numbers, from the lowest.
    pub fn members(self) -> impl Iterator<Item = u8> {
        (1..=MAX_SERVERS).filter(move |&server| is_in(self.members, server))
    }

    /// Whose quorum it is.
    pub fn committee(self) -> Committee {
        self.committee
    }
}

impl fmt::Display for Quorum {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.members().map(|member| member.to_string()).collect::<Vec<String>>().join(","))
    }
}
