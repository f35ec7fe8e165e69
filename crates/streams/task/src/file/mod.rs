//! Reading and checking the TOML.

mod columns;
mod measure;

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use serde::Deserialize;
use veilsum_common::Error;
use veilsum_common::text::{fold, printable, quote};
use veilsum_common::time::Zone;
use veilsum_sfss::lattice::{Parameters, Prf};

use crate::consent::{self, Scheme};
use crate::{
    Attribute, Calendar, Columns, Consent, Devices, Dimension, Domain, Index, Measure, Privacy, Round, Task, digest,
    dimension, index, layout, privacy, service,
};
use columns::{ColumnsSection, columns};
use measure::{MeasureSection, measure};

const MAX_MEASURES: usize = 4096;
const MAX_UNITS: i64 = 1 << 62;
const MOST_UNLANED_VALUES: u64 = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskFile {
    #[serde(rename = "version")]
    _version: Option<i64>,
    name: String,
    step: String,
    timezone: Option<String>,
    devices: Option<toml::Value>,
    columns: ColumnsSection,
    #[serde(default)]
    attributes: BTreeMap<String, AttributeSection>,
    #[serde(default)]
    dimensions: BTreeMap<String, DimensionSection>,
    #[serde(default)]
    measures: BTreeMap<String, MeasureSection>,
    #[serde(default)]
    service: service::Section,
    privacy: Option<privacy::Section>,
    consent: Option<consent::Section>,
    indexes: Option<Vec<index::Section>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AttributeSection {
    column: Option<String>,
    values: Option<Vec<toml::Value>>,
    range: Option<Vec<i64>>,
    lanes: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DimensionSection {
    column: Option<String>,
    values: Vec<String>,
}

/// Only the file of an amendment has `devices` in its digest.
pub(crate) fn parse(source: &str, is_amendment: bool) -> Result<Task, Error> {
    let source = source.trim_start_matches('\u{feff}');
    let file: TaskFile = veilsum_common::toml_text::parse_toml(source, "task", "docs/task.md").map_err(|problem| {
        let is_misplaced = problem.cause().contains("unknown key `devices`");
        if is_misplaced {
            problem.with_fix("move that line to the top of the file, above every [section]")
        } else {
            problem
        }
    })?;
    let stated_devices = file.devices.as_ref().map(Devices::from_value).transpose()?;
    check_names(file.attributes.keys().chain(file.dimensions.keys()).chain(file.measures.keys()))?;

    let zone = Zone::named(file.timezone.as_deref().unwrap_or("UTC")).map_err(|problem| problem.at("timezone"))?;
    let calendar = Calendar::new(&file.step, zone).map_err(|problem| problem.at("step"))?;
    let attributes = sections("attributes", file.attributes, attribute)?;
    let mut measures = sections("measures", file.measures, |name, section| measure(name, section, source))?;
    if !(1..=MAX_MEASURES).contains(&measures.len()) {
        return Err(Error::new(
            format!("the task has {} measures", measures.len()),
            format!("give it 1 to {MAX_MEASURES}, each in a section such as [measures.kwh] with range = [0, 400]"),
        ));
    }
    let columns = columns(file.columns, &measures).map_err(|problem| problem.at("[columns]"))?;

    let dimensions = sections("dimensions", file.dimensions, |name, section| dimension(name, section, &columns))?;

    let service = service::Service::new(file.service).map_err(|problem| problem.at("[service]"))?;

    let privacy = file.privacy.map(|section| Privacy::new(section, &calendar, source));
    let privacy = privacy.transpose().map_err(|problem| problem.at("[privacy]"))?;

    let (consent, lattice) = consent(file.consent, &columns, (&attributes, &dimensions), &mut measures)
        .map_err(|problem| problem.at("[consent]"))?;
    let measures = dimension::in_cells(measures, &dimensions, MAX_MEASURES)?;
    let lists = index::attribute_lists(file.indexes, &attributes).map_err(|problem| problem.at("[[indexes]]"))?;
    let indexes = lists.into_iter().map(|list| Index::new(list, &attributes, consent.as_ref())).collect();

    let (name, digest) = (file.name, [0; 32]);
    let mut task = Task {
        name,
        calendar,
        columns,
        attributes,
        dimensions,
        measures,
        service,
        privacy,
        consent,
        indexes,
        lattice: None,
        digest,
        stated_devices,
        devices: stated_devices.unwrap_or(Devices::Verified),
        scheme: Default::default(),
        schema: Default::default(),
        text: source.into(),
        earlier: Vec::new(),
        start: Round::MIN,
    };
    check_ignored(&task).map_err(|problem| problem.at("[columns]"))?;
    task.digest = digest::digest(&task, lattice, stated_devices.filter(|_| is_amendment));
    task.salt_labels(task.digest);
    task.lattice = lattice.map(|parameters| Prf::new(task.digest, parameters));
    Index::lay_out_trees(&mut task.indexes, task.digest, task.consent.as_ref(), lattice.is_some())?;
    task.check_widths()?;
    Ok(task)
}

fn consent(
    section: Option<consent::Section>,
    columns: &Columns,
    (attributes, dimensions): (&[Attribute], &[Dimension]),
    measures: &mut [Measure],
) -> Result<(Option<Consent>, Option<Parameters>), Error> {
    let Some(section) = section else { return Ok((None, None)) };
    let consent = Consent::new(&section)?;
    if columns.stream.iter().any(|column| fold(column) == fold(consent.column())) {
        let cause = format!("the column {} is part of the stream's id, which servers see", quote(consent.column()));
        return Err(Error::new(cause, "take it out of `stream` under [columns]"));
    }
    if consent.max_weight().is_some() {
        // No query could use them.
        for measure in measures.iter_mut() {
            measure.has_squares = false;
        }
    }
    let mut columns = attributes
        .iter()
        .map(|attribute| &attribute.column)
        .chain(dimensions.iter().map(|dimension| &dimension.column))
        .chain(measures.iter().flat_map(|measure| measure.headers(true)));
    if columns.any(|column| fold(column) == fold(consent.column())) {
        let cause = format!(
            "the column {} is an attribute, a dimension or a measure too, which would let queries read it",
            quote(consent.column())
        );
        return Err(Error::new(cause, "remove that section"));
    }
    let weight = u128::from(consent.max_weight().unwrap_or(1));
    if let Some(measure) = measures.iter().find(|measure| u128::from(measure.magnitude()) * weight > MAX_UNITS as u128)
    {
        let cause = format!("{} passes 2^62 units once it is weighted", quote(&measure.name));
        return Err(Error::new(cause, "lower `max_weight`, or narrow the measure's range or decimals"));
    }
    let lattice = match (section.scheme, section.max_readings) {
        (Scheme::Lanes, None) => None,
        (Scheme::Lanes, Some(_)) => return Err(Error::new("`max_readings` is for the lattice scheme", "remove it")),
        (Scheme::Lattice, _) if !dimensions.is_empty() => {
            return Err(Error::new("the lattice scheme takes no dimensions", "remove `scheme`"));
        }
        (Scheme::Lattice, readings) => Some(layout::lattice_parameters(measures, &consent, readings)?),
    };
    Ok((Some(consent), lattice))
}

fn check_names<'a>(names: impl Iterator<Item = &'a String>) -> Result<(), Error> {
    let mut taken: HashSet<String> = ["", "stream", "time"].map(String::from).into();
    for name in names {
        if !taken.insert(fold(name)) {
            return Err(Error::new(
                format!(
                    "the name {} is empty or taken: SQL ignores case, and has `stream` and `time` already",
                    quote(name)
                ),
                "rename the attribute, dimension or measure, and keep its header with column = \"...\"",
            ));
        }
    }
    Ok(())
}

fn sections<Section, Checked>(
    kind: &str,
    sections: BTreeMap<String, Section>,
    check: impl Fn(&str, Section) -> Result<Checked, Error>,
) -> Result<Vec<Checked>, Error> {
    let check = |(name, section): (String, Section)| {
        check(&name, section).map_err(|problem| problem.at(format_args!("[{kind}.{}]", printable(&name))))
    };
    sections.into_iter().map(check).collect()
}

fn check_ignored(task: &Task) -> Result<(), Error> {
    let ignored: HashSet<String> = task.columns.ignore.iter().map(|header| fold(header)).collect();
    match task.headers().find(|header| ignored.contains(&fold(header))) {
        Some(header) => {
            Err(Error::new(format!("`ignore` lists {}, which the task reads", quote(header)), "take it off the list"))
        }
        None => Ok(()),
    }
}

const DOMAINS: &str = "write values = [\"a\", \"b\"] for categories, values = [true, false] for a Boolean, or range = [0, 15] for integers";

fn attribute(name: &str, section: AttributeSection) -> Result<Attribute, Error> {
    let is_boolean = matches!(section.values.as_deref(), Some([toml::Value::Boolean(one), toml::Value::Boolean(other)]) if one != other);
    let domain = match (section.values, section.range) {
        (_, None) if is_boolean => Domain::booleans(),
        (Some(values), None) if !values.is_empty() => {
            let text = |value: &toml::Value| value.as_str().map(str::to_owned);
            let values = values.iter().map(text).collect::<Option<_>>();
            Domain::Categories(categories(
                values.ok_or_else(|| Error::new("`values` must be all text, or true and false", DOMAINS))?,
            )?)
        }
        (None, Some(bounds)) => Domain::Integers(integers(&bounds)?),
        _ => return Err(Error::new("an attribute needs either some `values` or a `range`", DOMAINS)),
    };
    let has_lanes = match (&domain, section.lanes) {
        (Domain::Integers(range), lanes) => {
            lanes.unwrap_or(range.end().abs_diff(*range.start()) >= MOST_UNLANED_VALUES)
        }
        (_, Some(true)) => {
            return Err(Error::new("categories have no order, so they cannot have lanes", "remove `lanes`"));
        }
        _ => false,
    };
    Ok(Attribute {
        name: name.to_owned(),
        column: section.column.unwrap_or_else(|| name.to_owned()),
        domain,
        has_lanes,
        is_boolean,
    })
}

fn dimension(name: &str, section: DimensionSection, columns: &Columns) -> Result<Dimension, Error> {
    let column = section.column.unwrap_or_else(|| name.to_owned());
    if columns.stream.iter().any(|part| fold(part) == fold(&column)) {
        let cause = format!("the column {} is part of the stream's id, which servers see", quote(&column));
        return Err(Error::new(cause, "take it out of `stream` under [columns]"));
    }
    if section.values.is_empty() {
        return Err(Error::new("a dimension needs some `values`", "write values = [\"home\", \"search\"]"));
    }
    Ok(Dimension { name: name.to_owned(), column, values: categories(section.values)? })
}

fn categories(values: Vec<String>) -> Result<Vec<String>, Error> {
    let mut seen = HashSet::new();
    for value in &values {
        if value.trim().is_empty() {
            return Err(Error::new("one of the values is empty", "remove it; an empty cell is always NULL"));
        }
        if !seen.insert(fold(value)) {
            let cause = format!("{} is listed twice, ignoring case and outer spaces", quote(value));
            return Err(Error::new(cause, "list it once"));
        }
    }
    Ok(values)
}

pub(crate) fn integers(bounds: &[i64]) -> Result<RangeInclusive<i64>, Error> {
    let range = range(bounds)?;
    if range.end().abs_diff(*range.start()) > u32::MAX.into() {
        return Err(Error::new("the range holds more than 2^32 values", "narrow it, or put the values in bands"));
    }
    Ok(range)
}

fn range(bounds: &[i64]) -> Result<RangeInclusive<i64>, Error> {
    match *bounds {
        [low, high] if low <= high => Ok(low..=high),
        _ => Err(Error::new("`range` is not a low bound and then a high one", "write it like range = [0, 400]")),
    }
}
