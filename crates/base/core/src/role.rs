//! The two servers.

use core::fmt;

/// One of the two servers that hold shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Party 0 of the papers. Its shares count positively.
    Leader,
    /// Party 1 of the papers. Its shares count negatively.
    Helper,
}

crate::variants!(Role, "role" { 0 => Leader, 1 => Helper });

impl Role {
    /// Both roles, in the order that pairs of shares use.
    pub const BOTH: [Role; 2] = [Role::Leader, Role::Helper];

    /// The role's place in a pair.
    pub fn index(self) -> usize {
        usize::from(self == Role::Helper)
    }

    /// The other server.
    pub fn peer(self) -> Role {
        Role::BOTH[1 - self.index()]
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Role::Leader => "leader",
            Role::Helper => "helper",
        })
    }
}
