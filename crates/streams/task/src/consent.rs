//! The `[consent]` section: the secret policies that say which requests a stream counts for.

use std::ops::RangeInclusive;

use serde::Deserialize;
use veilsum_common::text::{fold, quote, quote_list};
use veilsum_common::{Error, fixed_point};
use veilsum_core::codec::Writer;
use veilsum_wire::{LabelField, Policy, count_below, label_hash};

use crate::Code;

const MAX_LABELS: u16 = 64;
const MAX_DECLARED_LABELS: usize = 4096;
const MAX_WEIGHT: u32 = 65_535;

/// In a credential, stands for every request.
const ANY: &str = "*";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Section {
    kind: KindName,
    column: Option<String>,
    max: Option<i64>,
    range: Option<Vec<i64>>,
    max_weight: Option<i64>,
    labels: Option<Vec<String>>,
    #[serde(default)]
    pub(crate) scheme: Scheme,
    pub(crate) max_readings: Option<u64>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum KindName {
    Equals,
    OneOf,
    Below,
    Between,
    Weight,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scheme {
    #[default]
    Lanes,
    Lattice,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// Up to `most` labels, each with a weight if there is a largest. Its codes are a weight and a hash for
    /// each, where a weight of 0 marks padding.
    Labels { most: u16, max_weight: Option<u32> },
    /// Its code is how many of the requests lie below the threshold.
    Below(RangeInclusive<i64>),
    /// Its codes are those of `Below` for the interval's end and for its start.
    Between(RangeInclusive<i64>),
}

/// What a task's streams can consent to.
#[derive(Clone, Debug)]
pub struct Consent {
    column: String,
    pub(crate) kind: Kind,
    /// The declared labels, folded and sorted. If there are none, any label is taken.
    pub(crate) labels: Vec<String>,
    /// The digest of the task's first version, which goes into each label's hash.
    salt: [u8; 32],
    pub(crate) field: LabelField,
}

/// A checked request: a label's hash, or a number's place among the task's requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(pub(crate) u64);

impl Consent {
    pub(crate) fn new(section: &Section) -> Result<Consent, Error> {
        let Section { kind, max, range, max_weight, .. } = section;
        let within = |key: &str, value: i64, most: u32| {
            let fix = format!("make it 1 to {most}");
            u32::try_from(value)
                .ok()
                .filter(|value| (1..=most).contains(value))
                .ok_or_else(|| Error::new(format!("{key} = {value} is out of range"), fix))
        };
        let labels = |max: i64| within("max", max, MAX_LABELS.into()).map(|most| most as u16);
        let kind = match (kind, *max, range, *max_weight) {
            (KindName::Equals, None | Some(1), None, None) => Kind::Labels { most: 1, max_weight: None },
            (KindName::OneOf, Some(max), None, None) => Kind::Labels { most: labels(max)?, max_weight: None },
            (KindName::Weight, Some(max), None, Some(weight)) => {
                Kind::Labels { most: labels(max)?, max_weight: Some(within("max_weight", weight, MAX_WEIGHT)?) }
            }
            (KindName::Below, None, Some(bounds), None) => Kind::Below(crate::file::integers(bounds)?),
            (KindName::Between, None, Some(bounds), None) => Kind::Between(crate::file::integers(bounds)?),
            _ => {
                let keys = match kind {
                    KindName::Equals => "none of `max`, `range` and `max_weight`",
                    KindName::OneOf => "`max`, the most labels of a stream, and neither `range` nor `max_weight`",
                    KindName::Weight => "`max`, the most labels of a stream, and `max_weight`, and no `range`",
                    _ => "`range`, the requests that may be made, and neither `max` nor `max_weight`",
                };
                return Err(Error::new("the keys do not fit the kind", format!("give this kind {keys}")));
            }
        };
        let labels = section.labels.as_ref().map(|labels| declared(labels, &kind)).transpose()?.unwrap_or_default();
        let column = section.column.clone().unwrap_or_else(|| "consent".into());
        Ok(Consent { column, kind, labels, salt: [0; 32], field: LabelField::default() })
    }

    /// Sets the salt, and returns the trees' field for labels if the kind has any.
    pub(crate) fn salt_labels(&mut self, salt: [u8; 32]) -> Option<LabelField> {
        self.salt = salt;
        if !self.labels.is_empty() {
            self.field = LabelField::declaring(self.labels.iter().map(|label| self.hash_folded(label)));
        }
        matches!(self.kind, Kind::Labels { .. }).then(|| self.field.clone())
    }

    pub(crate) fn policy(&self) -> Policy {
        match self.kind.clone() {
            Kind::Labels { most, max_weight } => Policy::Labels {
                most,
                max_weight,
                names: self.labels.clone(),
                salt: self.salt,
                field: self.field.clone(),
            },
            Kind::Below(requests) => Policy::Below(requests),
            Kind::Between(requests) => Policy::Between(requests),
        }
    }

    pub(crate) fn write(writer: &mut Writer, consent: &Consent) {
        match &consent.kind {
            Kind::Labels { most, max_weight } => {
                writer.put(&(0u8, (*most, max_weight.unwrap_or(0))));
            }
            Kind::Below(range) | Kind::Between(range) => {
                writer.put(&(1 + u8::from(matches!(consent.kind, Kind::Between(_)))));
                writer.put(&(*range.start(), *range.end()));
            }
        }
    }

    /// The header of the column of consent in the files.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// The largest weight, if labels have weights.
    pub fn max_weight(&self) -> Option<u32> {
        if let Kind::Labels { max_weight, .. } = self.kind { max_weight } else { None }
    }

    /// How many codes a policy takes.
    pub fn code_count(&self) -> usize {
        match self.kind {
            Kind::Labels { most, .. } => 2 * usize::from(most),
            Kind::Below(_) => 1,
            Kind::Between(_) => 2,
        }
    }

    /// The codes of the policy that a cell spells, which follow a stream's attributes' codes. Policies
    /// that admit the same have the same codes.
    pub fn codes(&self, cell: &str) -> Result<Vec<Code>, Error> {
        let cell = cell.trim();
        let mut codes = match &self.kind {
            _ if cell.is_empty() => Vec::new(),
            Kind::Labels { most, max_weight } => self.labels(cell, *most, *max_weight)?,
            Kind::Below(requests) => {
                let fix =
                    "write a whole number such as 40, which admits the requests below it, or leave the cell empty";
                let threshold =
                    integer(cell).ok_or_else(|| Error::new(format!("{} is not a threshold", quote(cell)), fix))?;
                vec![count_below(requests, threshold)]
            }
            Kind::Between(requests) => {
                let [start, end] = interval(cell)?.map(|bound| count_below(requests, bound));
                if start == end { Vec::new() } else { vec![end, start] }
            }
        };
        codes.resize(self.code_count(), 0);
        Ok(codes)
    }

    fn labels(&self, cell: &str, most: u16, max_weight: Option<u32>) -> Result<Vec<Code>, Error> {
        let mut labels: Vec<[Code; 2]> = Vec::new();
        for item in cell.split('|') {
            let (label, weight) = match max_weight {
                Some(max_weight) => weighted(item, max_weight)?,
                None => (item, 1),
            };
            let hash = self.hash(label)?;
            self.check_declared(label)?;
            if labels.iter().any(|&[_, earlier]| earlier == hash) {
                return Err(Error::new(
                    format!("the label {} is repeated", quote(label.trim())),
                    "list it once; case does not matter",
                ));
            }
            labels.push([weight, hash]);
        }
        if labels.len() > most.into() {
            let cause = format!("{} has {} labels, and the task allows {most}", quote(cell), labels.len());
            return Err(Error::new(cause, "list fewer, or use kind = \"one_of\" with a larger `max` under [consent]"));
        }
        labels.sort_unstable();
        Ok(labels.concat())
    }

    fn hash(&self, label: &str) -> Result<u64, Error> {
        folded_label(label).map(|folded| self.hash_folded(&folded))
    }

    fn hash_folded(&self, folded: &str) -> u64 {
        label_hash(&self.salt, folded)
    }

    /// Refuses a label that the task does not declare, if it declares any.
    pub fn check_declared(&self, label: &str) -> Result<(), Error> {
        if self.labels.is_empty() || self.labels.binary_search(&fold(label)).is_ok() {
            return Ok(());
        }
        Err(Error::new(
            format!("{} is not one of the task's labels", quote(label.trim())),
            format!("use one of {}, or add it to `labels` under [consent]", quote_list(&self.labels)),
        ))
    }

    /// Reads the purpose that an analyst puts to the streams' policies.
    pub fn request(&self, text: &str) -> Result<Request, Error> {
        let (Kind::Below(requests) | Kind::Between(requests)) = &self.kind else {
            return self.hash(text).map(Request).map_err(|problem| {
                Error::new(problem.cause(), "give each --request one label, without any of | = , ; *")
            });
        };
        let number = integer(text).filter(|number| requests.contains(number)).ok_or_else(|| {
            let fix = format!("give --request a whole number from {} to {}", requests.start(), requests.end());
            Error::new(format!("{} is not one of the task's requests", quote(text)), fix)
        })?;
        Ok(Request(number.abs_diff(*requests.start())))
    }

    /// The requests that one item of a credential's list allows: a request, an interval such as `10..40`, or `*`.
    fn allowed_by(&self, item: &str) -> Result<RangeInclusive<u64>, Error> {
        match &self.kind {
            _ if item.trim() == ANY => Ok(0..=u64::MAX),
            Kind::Below(requests) | Kind::Between(requests) if item.contains("..") => {
                let [start, end] = interval(item)?.map(|bound| count_below(requests, bound));
                let none = || Error::new(format!("{} holds none of the task's requests", quote(item)), "widen it");
                end.checked_sub(1).filter(|&last| start <= last).map(|last| start..=last).ok_or_else(none)
            }
            _ => self.request(item).map(|Request(request)| request..=request),
        }
    }

    /// Checks a credential's list of the requests that it may make.
    pub fn check_allowed(&self, allowed: &[String]) -> Result<(), Error> {
        allowed.iter().try_for_each(|item| self.allowed_by(item).map(drop))
    }

    /// Whether such a list allows `request`.
    pub fn is_allowed(&self, allowed: &[String], request: Request) -> bool {
        allowed.iter().any(|item| self.allowed_by(item).is_ok_and(|requests| requests.contains(&request.0)))
    }

    /// A request that the task takes, for estimates.
    pub fn example(&self) -> String {
        match &self.kind {
            Kind::Labels { .. } => self.labels.first().map_or("study-7", String::as_str).into(),
            Kind::Below(requests) | Kind::Between(requests) => requests.start().to_string(),
        }
    }
}

fn folded_label(label: &str) -> Result<String, Error> {
    let folded = fold(label);
    if folded.is_empty() || folded.contains(['|', '=', ',', ';', '*']) {
        let fix = "put one | between a cell's labels, and use names such as study-7, without any of = , ; *";
        return Err(Error::new(format!("{} is not a label", quote(label)), fix));
    }
    Ok(folded)
}

fn declared(labels: &[String], kind: &Kind) -> Result<Vec<String>, Error> {
    if !matches!(kind, Kind::Labels { .. }) {
        return Err(Error::new("this kind of consent has no labels", "remove `labels`"));
    }
    if !(1..=MAX_DECLARED_LABELS).contains(&labels.len()) {
        let fix = format!("list 1 to {MAX_DECLARED_LABELS}, as in labels = [\"study-7\", \"billing\"]");
        return Err(Error::new(format!("`labels` has {} items", labels.len()), fix));
    }
    let one_each =
        |problem: Error| Error::new(problem.cause(), "give each label as an item of its own, without any of | = , ; *");
    let mut folded: Vec<String> =
        labels.iter().map(|label| folded_label(label).map_err(one_each)).collect::<Result<_, _>>()?;
    folded.sort_unstable();
    match folded.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => {
            Err(Error::new(format!("`labels` lists {} twice", quote(&pair[0])), "list it once; case does not matter"))
        }
        None => Ok(folded),
    }
}

fn integer(text: &str) -> Option<i64> {
    fixed_point::parse(text.trim().as_bytes(), 0).filter(|scaled| scaled.exact).map(|scaled| scaled.units)
}

fn weighted(item: &str, max_weight: u32) -> Result<(&str, Code), Error> {
    let parts = item.rsplit_once('=').and_then(|(label, weight)| Some((label, Code::try_from(integer(weight)?).ok()?)));
    parts.filter(|(_, weight)| (1..=max_weight.into()).contains(weight)).ok_or_else(|| {
        let cause = format!("{} is not a label with a weight from 1 to {max_weight}", quote(item));
        Error::new(cause, "write it like study-7=2|billing=1, and leave out a label that has no weight")
    })
}

fn interval(text: &str) -> Result<[i64; 2], Error> {
    let fix = "write the first request and one past the last, such as 10..40";
    // A third dot would be read as a decimal point.
    let bounds = text
        .split_once("..")
        .filter(|_| !text.contains("..."))
        .and_then(|(start, end)| Some([integer(start)?, integer(end)?]));
    match bounds {
        Some([start, end]) if start > end => Err(Error::new(format!("the interval {} is reversed", quote(text)), fix)),
        Some(bounds) => Ok(bounds),
        None => Err(Error::new(format!("{} is not an interval", quote(text)), fix)),
    }
}
