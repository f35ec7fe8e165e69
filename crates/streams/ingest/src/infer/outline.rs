//! A task being drafted, and its TOML.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use veilsum_common::fixed_point::{self, DecimalMark};
use veilsum_common::text::{fold, quote, toml_string};
use veilsum_common::time::Zone;
use veilsum_tabular::symbol;
use veilsum_task::{Combine, Domain, TimeMarks};

use super::DraftOptions;
use super::consent::Policies;
use super::options::is_in;

/// Names that the table has already, or that SQL would need quoted.
const RESERVED: [&str; 20] = [
    "stream", "time", "all", "and", "as", "case", "distinct", "end", "false", "from", "group", "in", "interval",
    "limit", "not", "null", "or", "order", "select", "true",
];

pub(super) struct AttributeOutline {
    pub(super) name: String,
    pub(super) column: String,
    pub(super) domain: Domain,
}

pub(super) struct DimensionOutline {
    pub(super) name: String,
    pub(super) column: String,
    pub(super) values: Vec<String>,
}

#[derive(Clone)]
pub(super) struct MeasureOutline {
    /// What its name is made of, until [`Outline::name_sections`].
    pub(super) name: String,
    pub(super) column: String,
    /// A header, and the value that its rows have there.
    pub(super) filter: Option<(String, String)>,
    pub(super) is_register: bool,
    pub(super) decimals: u32,
    pub(super) range: RangeInclusive<i64>,
}

pub(super) struct Outline<'a> {
    pub(super) options: &'a DraftOptions,
    pub(super) name: String,
    /// Unless nothing names one.
    pub(super) zone: Option<Zone>,
    pub(super) step: String,
    /// Empty if each file is one stream.
    pub(super) stream: Vec<String>,
    /// What to suggest if `stream` turns out not to tell rows apart.
    pub(super) wider_id: String,
    pub(super) suggested_dimension: String,
    pub(super) has_slots: bool,
    /// Empty in the wide layout; two if dates and times of day are apart.
    pub(super) time: Vec<String>,
    pub(super) decimal_mark: Option<DecimalMark>,
    pub(super) attributes: Vec<AttributeOutline>,
    pub(super) dimensions: Vec<DimensionOutline>,
    pub(super) measures: Vec<MeasureOutline>,
    /// Integer attributes that are offered and not declared, since their lanes make each reading larger.
    pub(super) wide: Vec<(String, [i64; 2])>,
    /// The header of the policies, and what they show.
    pub(super) consent: Option<(String, Policies)>,
    /// The headers that a task without `[consent]` would have to ignore.
    pub(super) consent_headers: Vec<String>,
    left_out: Vec<String>,
    pub(super) warnings: Vec<String>,
}

impl<'o> Outline<'o> {
    pub(super) fn new(options: &'o DraftOptions) -> Self {
        Outline {
            options,
            name: "readings".to_owned(),
            zone: None,
            step: "1s".to_owned(),
            stream: Vec::new(),
            wider_id: String::new(),
            suggested_dimension: String::new(),
            has_slots: false,
            time: Vec::new(),
            decimal_mark: None,
            attributes: Vec::new(),
            dimensions: Vec::new(),
            measures: Vec::new(),
            wide: Vec::new(),
            consent: None,
            consent_headers: Vec::new(),
            left_out: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Records those of `headers` that the task does not use.
    pub(super) fn leave_out_the_rest_of<'a>(&mut self, headers: impl Iterator<Item = &'a String>) {
        let used = self
            .attributes
            .iter()
            .map(|attribute| &attribute.column)
            .chain(self.dimensions.iter().map(|dimension| &dimension.column))
            .chain(&self.stream)
            .chain(self.wide.iter().map(|(column, _)| column));
        let filters = self.measures.iter().filter_map(|measure| Some(&measure.filter.as_ref()?.0));
        let mut seen: HashSet<String> = used
            .chain(filters)
            .chain(self.measures.iter().map(|measure| &measure.column))
            .map(|header| fold(header))
            .collect();
        self.left_out = headers.filter(|header| seen.insert(fold(header))).map(|header| quote(header)).collect();
    }

    pub(super) fn to_toml(&self) -> String {
        self.write(false)
    }

    /// A task that takes any values, to find their ranges. It has no consent, as weights leave no room for its own.
    pub(super) fn to_lenient_toml(&self) -> String {
        self.write(true)
    }

    /// Gives its attributes, dimensions and measures names that differ, and that SQL can use without quotes.
    pub(super) fn name_sections(&mut self) {
        let mut taken = RESERVED.map(String::from).into_iter().collect();
        self.attributes.iter_mut().for_each(|attribute| attribute.name = unused_name(&attribute.column, &mut taken));
        self.dimensions.iter_mut().for_each(|dimension| dimension.name = unused_name(&dimension.column, &mut taken));
        self.measures.iter_mut().for_each(|measure| measure.name = unused_name(&measure.name, &mut taken));
    }

    fn write_columns(&self, is_lenient: bool) -> Vec<String> {
        let options = self.options;
        let mut lines = vec![match self.stream.is_empty() {
            true => "stream_from = \"file_name\"".to_owned(),
            false => format!("stream = {}", headers(&self.stream)),
        }];
        lines.extend(
            (self.time.is_empty() || self.has_slots)
                .then(|| format!("layout = \"{}\"", if self.has_slots { "slots" } else { "wide" })),
        );
        lines.extend((!self.time.is_empty()).then(|| format!("time = {}", headers(&self.time))));
        lines.extend(match options.time_marks.or(is_lenient.then_some(TimeMarks::Start)) {
            Some(marks) => Some(format!("time_marks = {}", key_value(marks))),
            None if self.measures.iter().all(|measure| measure.is_register) => None,
            None => Some(
                "# Assumed: a time is the start of its interval. If it is the end, add time_marks = \"end\"."
                    .to_owned(),
            ),
        });
        lines.extend(options.time_format.iter().map(|format| format!("time_format = {}", toml_string(format))));
        lines.extend(self.decimal_mark.map(|mark| format!("decimal_mark = \"{}\"", char::from(symbol(mark)))));
        lines.extend(options.repeated_hour_in_file_order.then(|| "repeated_hour = \"file_order\"".to_owned()));
        lines.push(match options.missing.is_empty() {
            true => "# Assumed: every number is a reading. If one stands for none, add it as in missing = [\"-999\"]."
                .to_owned(),
            false => format!("missing = {}", list(&options.missing)),
        });
        lines.extend(options.encoding.iter().map(|label| format!("encoding = {}", toml_string(label))));
        let ignored = [&options.ignore[..], if is_lenient { &self.consent_headers } else { &[] }].concat();
        lines.extend((!ignored.is_empty()).then(|| format!("ignore = {}", list(&ignored))));
        lines
    }

    fn write_measure(&self, measure: &MeasureOutline, is_lenient: bool) -> Vec<String> {
        let DraftOptions { combine, repeats, .. } = *self.options;
        let mut lines = vec![section("measures", &measure.name, &measure.column)];
        lines.extend(
            measure
                .filter
                .iter()
                .map(|(header, value)| format!("where = {{ {} = {} }}", toml_string(header), toml_string(value))),
        );
        lines.extend((measure.decimals > 0).then(|| format!("decimals = {}", measure.decimals)));
        lines.push(format!("range = {}", fixed_point::format_range(&measure.range, measure.decimals)));
        if measure.is_register {
            lines.push("cumulative = true  # the range is that of its rise in one round".to_owned());
        } else if combine != Combine::Error {
            lines.push(format!("combine = {}", key_value(combine)));
            lines.extend(repeats.map(|repeats| format!("repeats = {}", key_value(repeats))));
        } else if !is_in(&self.options.not_cumulative, &measure.column) {
            lines.push(
                "# Assumed: each value stands alone. If this is a register that counts up, add cumulative = true."
                    .to_owned(),
            );
        }
        lines.extend(is_lenient.then(|| "rounding = \"allow\"".to_owned()));
        lines
    }

    fn write(&self, is_lenient: bool) -> String {
        let (zone, remark) = self.zone.as_ref().map_or(("UTC", "Assumed: the zone "), |zone| (zone.name(), ""));
        let mut lines = vec![
            "version = 1".to_owned(),
            format!("name = {}", toml_string(&self.name)),
            format!("step = {}", toml_string(&self.step)),
            format!("timezone = {}  # {remark}of times without an offset, and of days in queries", toml_string(zone)),
            "\n[columns]".to_owned(),
        ];
        lines.extend(self.write_columns(is_lenient));
        for attribute in &self.attributes {
            lines.push(section("attributes", &attribute.name, &attribute.column));
            lines.push(match &attribute.domain {
                domain if *domain == Domain::booleans() => "values = [true, false]".into(),
                Domain::Categories(values) => format!("values = {}", list(values)),
                Domain::Integers(range) => format!("range = [{}, {}]", range.start(), range.end()),
            });
        }
        for dimension in &self.dimensions {
            lines.push(section("dimensions", &dimension.name, &dimension.column));
            lines.push(format!("values = {}", list(&dimension.values)));
        }
        lines.extend(self.measures.iter().flat_map(|measure| self.write_measure(measure, is_lenient)));
        lines.extend(self.consent.iter().filter(|_| !is_lenient).map(|(header, policies)| policies.to_toml(header)));
        if !self.wide.is_empty() {
            lines.push(
                "\n# Wide attributes make each reading larger. Uncomment any that you need, and run `veilsum check`:"
                    .to_owned(),
            );
        }
        let names = self
            .attributes
            .iter()
            .map(|attribute| &attribute.name)
            .chain(self.dimensions.iter().map(|dimension| &dimension.name))
            .chain(self.measures.iter().map(|measure| &measure.name));
        let mut taken = names.cloned().chain(RESERVED.map(String::from)).collect();
        for (column, [low, high]) in &self.wide {
            let keys = format!(
                "{}\nrange = [{low}, {high}]",
                section("attributes", &unused_name(column, &mut taken), column).trim_start()
            );
            lines.extend(keys.lines().map(|line| format!("# {line}")));
        }
        if !self.left_out.is_empty() {
            lines.push("\n# Left out, as their values are many, rare, or change within a stream:".to_owned());
            lines.extend(self.left_out.iter().map(|header| format!("#   {header}")));
        }
        lines.push(super::privacy::suggest(&self.step));
        lines.join("\n") + "\n"
    }
}

fn section(kind: &str, name: &str, column: &str) -> String {
    let header = if column.is_empty() || name == fold(column) {
        String::new()
    } else {
        format!("\ncolumn = {}", toml_string(column))
    };
    format!("\n[{kind}.{}]{header}", if name.is_ascii() { name.to_owned() } else { toml_string(name) })
}

/// A setting that is one word, as the task file has it.
fn key_value(setting: impl std::fmt::Debug) -> String {
    toml_string(&format!("{setting:?}").to_lowercase())
}

fn unused_name(header: &str, taken: &mut HashSet<String>) -> String {
    let folded = fold(header);
    let words: Vec<&str> =
        folded.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut name = words.join("_");
    if !name.starts_with(char::is_alphabetic) {
        name.insert(0, '_');
    }
    while !taken.insert(name.clone()) {
        name.push('_');
    }
    name
}

fn headers(headers: &[String]) -> String {
    if let [one] = headers { toml_string(one) } else { list(headers) }
}

fn list(values: &[String]) -> String {
    let items: Vec<String> = values.iter().map(|value| toml_string(value)).collect();
    let line = items.join(", ");
    if line.len() <= 100 { format!("[{line}]") } else { format!("[\n  {},\n]", items.join(",\n  ")) }
}
