//! The versions of an amended task: which rounds belong to each, and how their codes and measures correspond.

use std::ops::Range;

use crate::consent::Kind;
use crate::{Attribute, Code, Domain, Round, Task, Version};

impl Task {
    /// The number of this version, which is also how many came before it.
    pub fn version(&self) -> Version {
        self.earlier.len() as Version
    }

    /// All versions up to this one, oldest first.
    pub fn versions(&self) -> impl DoubleEndedIterator<Item = &Task> + Clone {
        self.earlier.iter().map(|task| &**task).chain([self])
    }

    /// The task as it was in an earlier `version`, or else this one.
    pub fn as_of(&self, version: Version) -> &Task {
        self.earlier.get(usize::from(version)).map_or(self, |task| task)
    }

    /// The digest of the first version. Cards, signatures and databases are bound to it for good.
    pub fn deployment(&self) -> [u8; 32] {
        self.as_of(0).digest
    }

    /// The first round of this version, which is `Round::MIN` for the first.
    pub fn start(&self) -> Round {
        self.start
    }

    /// The rounds that belong to `version`.
    pub fn rounds_of(&self, version: Version) -> Range<Round> {
        let end = if version < self.version() { self.as_of(version + 1).start } else { Round::MAX };
        self.as_of(version).start..end
    }

    /// The version that `round` belongs to.
    pub fn version_of(&self, round: Round) -> Version {
        self.versions().rfind(|task| task.start <= round).map_or(0, Task::version)
    }

    /// The position of the first measure that is called `name`, if this version has one.
    pub fn measure_named(&self, name: &str) -> Option<u16> {
        let position = self.measures.partition_point(|measure| measure.name.as_str() < name);
        self.measures.get(position).filter(|measure| measure.name == name).map(|_| position as u16)
    }

    /// The position of the attribute that another version calls `name`, if this one has it.
    pub fn attribute_named(&self, name: &str) -> Option<usize> {
        self.attributes.binary_search_by(|attribute| attribute.name.as_str().cmp(name)).ok()
    }

    /// A stream's codes in this version, from its `codes` in the `other`. An attribute that the other lacks is NULL, and a
    /// label that this one does not declare is left out. There are none if this version cannot express one of the stream's
    /// values, or as many labels.
    pub fn codes_from(&self, other: &Task, codes: &[Code]) -> Option<Vec<Code>> {
        let policy = codes.get(other.attributes.len()..)?;
        let mut own = self.attribute_codes_from(other, codes)?;
        match self.consent.as_ref().filter(|consent| matches!(consent.kind, Kind::Labels { .. })) {
            Some(consent) => {
                let is_kept = |&&[weight, hash]: &&[Code; 2]| weight != 0 && consent.field.spell(hash).is_some();
                own.extend(policy.as_chunks().0.iter().filter(is_kept).flatten());
                // Padding, whose codes are zero, comes after the labels.
                own.resize(own.len().max(self.code_count()), 0);
            }
            None => own.extend(policy),
        }
        self.points(&own).map(|_| own)
    }

    /// Whether [`Task::codes_from`] would leave out a label of consent, since this version does not declare it.
    #[doc(hidden)]
    pub fn lacks_label_from(&self, other: &Task, codes: &[Code]) -> bool {
        let labels = codes.get(other.attributes.len()..).unwrap_or_default().as_chunks().0;
        let consent = self.consent.as_ref().filter(|consent| matches!(consent.kind, Kind::Labels { .. }));
        consent.is_some_and(|own| labels.iter().any(|&[weight, hash]| weight != 0 && own.field.spell(hash).is_none()))
    }

    /// [`Task::codes_from`] for the attributes alone.
    pub fn attribute_codes_from(&self, other: &Task, codes: &[Code]) -> Option<Vec<Code>> {
        let code = |attribute: &Attribute| match other.attribute_named(&attribute.name) {
            Some(position) => attribute.code_from(&other.attributes[position], *codes.get(position)?),
            None => Some(attribute.null_code()),
        };
        self.attributes.iter().map(code).collect()
    }
}

impl Attribute {
    /// The code of the value that has `code` in another version of this attribute.
    fn code_from(&self, other: &Attribute, code: Code) -> Option<Code> {
        match (&self.domain, &other.domain) {
            _ if code >= other.null_code() => Some(self.null_code()),
            (Domain::Categories(own), Domain::Categories(others)) => {
                let value = &others[code as usize];
                // Most amendments add categories at the end.
                if own.get(code as usize) == Some(value) {
                    return Some(code);
                }
                own.iter().position(|own| own == value).map(|position| position as Code)
            }
            (Domain::Integers(own), Domain::Integers(others)) => {
                let value = others.start().wrapping_add_unsigned(code);
                own.contains(&value).then(|| value.abs_diff(*own.start()))
            }
            _ => None,
        }
    }
}
