//! A task being drafted, and its TOML.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use veilsum_common::fixed_point::{self, DecimalMark};
use veilsum_common::text::{fold, quote, toml_string};
use veilsum_common::time::Zone;
use veilsum_tabular::symbol;
use veilsum_task::Domain;

use super::DraftOptions;
use super::consent::Policies;

/// Names that the table has already, or that SQL would need quoted.
const RESERVED: [&str; 20] = [
    "stream", "time", "all", "and", "as", "case", "distinct", "end", "false", "from", "group", "in", "interval",
    "limit", "not", "null", "or", "order", "select", "true",
];

pub(super) struct AttributeOutline {
    pub(super) column: String,
    pub(super) domain: Domain,
}

pub(super) struct MeasureOutline {
    pub(super) column: String,
    pub(super) decimals: u32,
    pub(super) range: RangeInclusive<i64>,
}

pub(super) struct Outline<'a> {
    pub(super) options: &'a DraftOptions,
    pub(super) name: String,
    zone: String,
    pub(super) step: &'static str,
    pub(super) stream: Vec<String>,
    /// What to suggest if `stream` turns out not to tell rows apart.
    pub(super) wider_id: String,
    /// Empty in the wide layout; two if dates and times of day are apart.
    pub(super) time: Vec<String>,
    pub(super) decimal_mark: Option<DecimalMark>,
    pub(super) attributes: Vec<AttributeOutline>,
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
    pub(super) fn new(zone: &Zone, options: &'o DraftOptions) -> Self {
        Outline {
            options,
            name: "readings".to_owned(),
            zone: zone.name().to_owned(),
            step: "1s",
            stream: Vec::new(),
            wider_id: String::new(),
            time: Vec::new(),
            decimal_mark: None,
            attributes: Vec::new(),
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
            .chain(&self.stream)
            .chain(self.wide.iter().map(|(column, _)| column));
        let mut seen: HashSet<String> =
            used.chain(self.measures.iter().map(|measure| &measure.column)).map(|header| fold(header)).collect();
        self.left_out = headers.filter(|header| seen.insert(fold(header))).map(|header| quote(header)).collect();
    }

    pub(super) fn to_toml(&self) -> String {
        self.write(false)
    }

    /// A task that takes any values, to find their ranges. It has no consent, as weights leave no room for its own.
    pub(super) fn to_lenient_toml(&self) -> String {
        self.write(true)
    }

    fn write(&self, is_lenient: bool) -> String {
        let mut lines = vec![
            "version = 1".to_owned(),
            format!("name = {}", toml_string(&self.name)),
            format!("step = {}", toml_string(self.step)),
            format!("timezone = {}  # of times without an offset, and of days in queries", toml_string(&self.zone)),
            "\n[columns]".to_owned(),
            format!("stream = {}", headers(&self.stream)),
            if self.time.is_empty() {
                "layout = \"wide\"".to_owned()
            } else {
                format!("time = {}", headers(&self.time))
            },
        ];
        lines.extend(self.options.time_format.iter().map(|format| format!("time_format = {}", toml_string(format))));
        lines.extend(self.decimal_mark.map(|mark| format!("decimal_mark = \"{}\"", char::from(symbol(mark)))));
        lines.extend(self.options.repeated_hour_in_file_order.then(|| "repeated_hour = \"file_order\"".to_owned()));
        let ignored = [&self.options.ignore[..], if is_lenient { &self.consent_headers } else { &[] }].concat();
        lines.extend((!ignored.is_empty()).then(|| format!("ignore = {}", list(&ignored))));

        let mut taken: HashSet<String> = RESERVED.map(String::from).into_iter().collect();
        let mut section = |kind: &str, column: &str| {
            let name = unused_name(column, &mut taken);
            let header =
                if name == fold(column) { String::new() } else { format!("\ncolumn = {}", toml_string(column)) };
            format!("\n[{kind}.{}]{header}", if name.is_ascii() { name } else { toml_string(&name) })
        };
        for attribute in &self.attributes {
            lines.push(section("attributes", &attribute.column));
            lines.push(match &attribute.domain {
                Domain::Categories(values) => format!("values = {}", list(values)),
                Domain::Integers(range) => format!("range = [{}, {}]", range.start(), range.end()),
            });
        }
        for measure in &self.measures {
            lines.push(section("measures", &measure.column));
            lines.extend((measure.decimals > 0).then(|| format!("decimals = {}", measure.decimals)));
            lines.push(format!("range = {}", fixed_point::format_range(&measure.range, measure.decimals)));
            lines.extend(self.options.sums_rows.then(|| "combine = \"sum\"".to_owned()));
            lines.extend(is_lenient.then(|| "rounding = \"allow\"".to_owned()));
        }
        lines.extend(self.consent.iter().filter(|_| !is_lenient).map(|(header, policies)| policies.to_toml(header)));
        if !self.wide.is_empty() {
            lines.push(
                "\n# Wide attributes make each reading larger. Uncomment any that you need, and run `veilsum check`:"
                    .to_owned(),
            );
        }
        for (column, [low, high]) in &self.wide {
            let keys = format!("{}\nrange = [{low}, {high}]", section("attributes", column).trim_start());
            lines.extend(keys.lines().map(|line| format!("# {line}")));
        }
        if !self.left_out.is_empty() {
            lines.push("\n# Left out, as their values are many, rare, or change within a stream:".to_owned());
            lines.extend(self.left_out.iter().map(|header| format!("#   {header}")));
        }
        lines.push("\n# A deployment needs this, and docs/privacy.md has the other mode:".to_owned());
        lines.extend(["# [privacy]", "# mode = \"exact\"", "# min_streams = 10"].map(String::from));
        lines.join("\n") + "\n"
    }
}

/// A name that SQL can use without quotes.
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
