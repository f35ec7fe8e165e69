//! Attributes: a stream's secret, fixed properties.

use crate::{Code, Domain};

/// One attribute of a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attribute {
    /// The attribute's name in SQL.
    pub name: String,
    /// The attribute's header in the files.
    pub column: String,
    /// The attribute's values.
    pub domain: Domain,
    /// Whether it asks for lanes, so that a range of it takes few nodes. An index gives them to one attribute.
    pub has_lanes: bool,
    pub(crate) is_boolean: bool,
}

impl Attribute {
    /// Whether it is true or false in SQL. Its [`domain`](Attribute::domain) is then the categories `false` and `true`.
    pub fn is_boolean(&self) -> bool {
        self.is_boolean
    }

    /// The code of NULL, which is also the number of other values.
    pub fn null_code(&self) -> Code {
        self.domain.null_code()
    }

    /// The levels of the tree that this attribute takes.
    pub fn bits(&self) -> u32 {
        Code::BITS - self.null_code().leading_zeros()
    }
}
