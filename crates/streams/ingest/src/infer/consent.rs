//! The `[consent]` section for a column of policies.

use veilsum_common::Error;
use veilsum_common::text::{fold, quote, toml_string};

use super::bounds::round_up;
use super::options::is_in;
use super::outline::Outline;
use super::survey::Survey;
use crate::consent::{CONSENT_HEADER, mentions_consent};

/// Takes the policies from the first of `surveys` that has them. Stops if there are none, but a column may hold them.
pub(super) fn find(outline: &mut Outline<'_>, surveys: &[&Survey<'_>]) -> Result<(), Error> {
    let mut columns = surveys.iter().flat_map(|survey| &survey.columns);
    outline.consent = columns.find_map(|column| Some((column.header.clone(), column.policies?)));
    let options = outline.options;
    for survey in surveys {
        for header in survey.headers() {
            let is_consent = mentions_consent(header) || is_in(options.consent.as_slice(), header);
            if !is_consent || [&options.ignore, &options.id, &options.time].iter().any(|named| is_in(named, header)) {
                continue;
            }
            let name = quote(header);
            if outline.consent.is_none() {
                let fix = format!(
                    "if it says what each stream agreed to, see that every file has it, and add --consent {name}; \
                     if it does not limit who counts, add --ignore {name}"
                );
                return Err(survey.stop(&format!("the column {name} may hold consent"), &fix));
            }
            outline.consent_headers.push(header.clone());
        }
    }
    Ok(())
}

/// What a column's cells show of their kind.
#[derive(Clone, Copy, Default)]
pub(super) struct Policies {
    most_labels: usize,
    largest_weight: u32,
    /// The lowest and highest threshold or end of an interval.
    bounds: (i32, i32),
    has_intervals: bool,
}

impl Policies {
    pub(super) fn see(&mut self, cell: &str) {
        let ends: Option<Vec<i32>> = cell.split("..").map(|end| end.trim().parse().ok()).collect();
        if let Some(ends) = ends {
            self.has_intervals |= ends.len() > 1;
            self.bounds = ends.into_iter().fold(self.bounds, |(low, high), end| (low.min(end), high.max(end)));
        } else if !cell.is_empty() {
            self.most_labels = self.most_labels.max(cell.split('|').count());
            let weights = cell.split('|').filter_map(|item| item.rsplit_once('=')?.1.trim().parse().ok());
            self.largest_weight = weights.fold(self.largest_weight, u32::max);
        }
    }

    /// No limit is one stream's own figure: each is rounded up.
    pub(super) fn to_toml(self, header: &str) -> String {
        let Policies { most_labels, largest_weight, bounds: (low, high), has_intervals } = self;
        let (max, max_weight) = (most_labels.next_power_of_two(), round_up(largest_weight.into()).min(u16::MAX.into()));
        let column =
            if fold(header) == CONSENT_HEADER { String::new() } else { format!("column = {}\n", toml_string(header)) };
        let is_numeric = most_labels == 0 && low < high;
        let keys = if is_numeric {
            let [low, high] = [-round_up(-i128::from(low)), round_up(high.into())];
            format!("kind = \"{}\"\nrange = [{low}, {high}]", if has_intervals { "between" } else { "below" })
        } else if largest_weight > 0 {
            format!("kind = \"weight\"\nmax = {max}\nmax_weight = {max_weight}")
        } else {
            format!("kind = \"one_of\"\nmax = {max}")
        };
        // The labels in the files are secret until someone chooses to declare them.
        let labels = if is_numeric { "" } else { "\n# labels = [...]  # to deploy, list them all" };
        format!("\n[consent]  # queries then need --request; see docs/consent.md\n{column}{keys}{labels}")
    }
}
