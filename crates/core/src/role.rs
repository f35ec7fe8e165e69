//! The two servers.

use core::fmt;

use crate::codec::{DecodeError, Reader, Writer};

/// One of the two servers that hold shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Party 0 of the papers. Its shares count positively.
    Leader,
    /// Party 1 of the papers. Its shares count negatively.
    Helper,
}

impl Role {
    /// Both roles, in the order that pairs of shares use.
    pub const BOTH: [Role; 2] = [Role::Leader, Role::Helper];

    /// Its place in a pair.
    pub fn index(self) -> usize {
        usize::from(self == Role::Helper)
    }

    /// The other server.
    pub fn peer(self) -> Role {
        Role::BOTH[1 - self.index()]
    }

    /// Appends the role as one byte.
    pub fn write(self, writer: &mut Writer) {
        writer.u8(u8::from(self == Role::Helper));
    }

    /// Reads what [`Role::write`] wrote.
    pub fn read(reader: &mut Reader<'_>) -> Result<Role, DecodeError> {
        match reader.u8()? {
            0 => Ok(Role::Leader),
            1 => Ok(Role::Helper),
            _ => Err(DecodeError::Invalid("role")),
        }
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
