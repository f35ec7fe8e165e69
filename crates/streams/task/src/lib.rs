//! The task: what every party agrees on before any data flows.
//!
//! A task turns a stream's attributes and consent into points in trees, its values into integers and its
//! times into rounds. `docs/task.md` describes the file.
//!
//! ```
//! let task = veilsum_task::Task::parse(r#"
//!     name = "meters"
//!     step = "1d"
//!     columns = { stream = "meter", time = "day" }
//!     attributes.tariff = { values = ["flat", "night"] }
//!     measures.kwh = { decimals = 3, range = [0, 400] }
//! "#)?;
//! assert_eq!(task.indexes()[0].tree_layouts()[0].tree.depth(), 2); // "flat", "night" and NULL
//! # Ok::<(), veilsum_common::Error>(())
//! ```

mod accounting;
mod amendment;
mod attribute;
mod blueprint;
mod calendar;
mod columns;
mod combine;
mod consent;
mod digest;
mod dimension;
mod file;
mod index;
mod layout;
mod measure;
mod offsets;
mod privacy;
mod service;
mod stream_id;
mod trial;
mod verification;
mod versions;

use std::sync::{Arc, OnceLock};

pub use accounting::Epsilon;
#[doc(hidden)]
pub use accounting::{Accounting, Cost, Sensitivity, root_up};
pub use attribute::Attribute;
pub use calendar::{Calendar, outside_calendar};
#[doc(hidden)]
pub use columns::{Columns, Layout, RepeatedHour, TimeMarks};
#[doc(hidden)]
pub use combine::{Combine, Falls, Gaps, Register, Repeats};
pub use consent::{Consent, Request};
pub use dimension::Dimension;
#[doc(hidden)]
pub use index::{Index, TreeLayout};
pub use measure::Measure;
#[doc(hidden)]
pub use offsets::{Offsets, ZoneDigest};
pub use privacy::{Budget, Period, Privacy};
pub use stream_id::{ID_SEPARATOR, show_stream};
use veilsum_common::Error;
pub use veilsum_sfss::Round;
use veilsum_sfss::lattice::Prf;
pub use veilsum_wire::{Code, Domain, Version, truth};
pub use verification::Devices;
#[doc(hidden)]
pub use verification::{MAX_EVIDENCE_BYTES, MAX_UPLOAD_WORK};

/// A checked task file. Once a deployment has amended it, it also holds its earlier versions.
#[derive(Clone, Debug)]
pub struct Task {
    name: String,
    calendar: Calendar,
    columns: Columns,
    attributes: Vec<Attribute>,
    dimensions: Vec<Dimension>,
    measures: Vec<Measure>,
    service: service::Service,
    privacy: Option<Privacy>,
    digest: [u8; 32],
    consent: Option<Consent>,
    indexes: Vec<Index>,
    lattice: Option<Prf>,
    /// What the file says, if anything, and what holds.
    stated_devices: Option<Devices>,
    devices: Devices,
    /// Made on first use, as it lists every node.
    scheme: Arc<OnceLock<Result<veilsum_validity::Scheme, Error>>>,
    /// Made on first use, once its labels have their salt.
    schema: Arc<OnceLock<veilsum_wire::Schema>>,
    text: Arc<str>,
    /// The versions before this one, oldest first.
    earlier: Vec<Arc<Task>>,
    /// The first round that belongs to this version.
    start: Round,
}

impl Task {
    /// Reads and checks a task file.
    pub fn parse(toml: &str) -> Result<Task, Error> {
        file::parse(toml, false)
    }

    /// The file that it was read from.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The task's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The task's rounds and time zone.
    pub fn calendar(&self) -> &Calendar {
        &self.calendar
    }

    /// How its input files are laid out.
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// The headers that it names for reading.
    #[doc(hidden)]
    pub fn headers(&self) -> impl Iterator<Item = &str> {
        let mut headers: Vec<&String> = self.columns.stream.iter().collect();
        match &self.columns.layout {
            Layout::Long { time, time_of_day } => headers.extend([time].into_iter().chain(time_of_day)),
            Layout::Slots { date } => headers.push(date),
            Layout::Wide => {}
        }
        let is_long = matches!(self.columns.layout, Layout::Long { .. });
        headers.extend(self.declared_measures().flat_map(|(_, measure)| measure.headers(is_long)));
        headers.extend(self.dimensions.iter().map(|dimension| &dimension.column));
        headers.extend(self.attributes.iter().map(|attribute| &attribute.column));
        headers.into_iter().map(String::as_str).chain(self.consent().map(Consent::column))
    }

    /// The task's attributes, sorted by name.
    pub fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }

    /// The task's measures, sorted by name. There is at least one. With [dimensions](Task::dimensions), each is listed once
    /// for every combination of categories, with the last dimension changing fastest and NULL after each one's categories.
    /// Before them come as many with no name, which devices fill in by themselves.
    pub fn measures(&self) -> &[Measure] {
        &self.measures
    }

    /// Identifies everything that the parties must agree on. How files are read is left out, and
    /// so is `[service]`, which each server enforces by itself.
    pub fn digest(&self) -> [u8; 32] {
        self.digest
    }

    /// The sets of attributes that a query can use together. There is at least one.
    pub fn indexes(&self) -> &[Index] {
        &self.indexes
    }

    /// Hashes its labels of consent under `salt`, the digest of the task's first version.
    fn salt_labels(&mut self, salt: [u8; 32]) {
        let field = self.consent.as_mut().and_then(|consent| consent.salt_labels(salt));
        for index in &mut self.indexes {
            index.label.clone_from(&field);
        }
        self.schema = Arc::default();
    }

    /// What its streams can consent to, if they have a say.
    pub fn consent(&self) -> Option<&Consent> {
        self.consent.as_ref()
    }
}
