//! What a stream sends: a key for each tree, and for each reading a word for each part, tree and lane.

use veilsum_common::Error;
use veilsum_common::text::{quote, thousands};
use veilsum_sfss::lattice::{Parameters, Prf, VectorKey};

use crate::index::TreeLayout;
use crate::{Code, Consent, Measure, Task};

/// The most words in one round of one measure.
const MAX_WIDTH: usize = 4096;

/// The readings in one total that the lattice scheme is sized for, if the task does not say and they fit.
const USUAL_READINGS: u64 = 1_000_000;

impl Task {
    /// The trees of all its indexes, in order.
    pub fn tree_layouts(&self) -> impl Iterator<Item = &TreeLayout> {
        self.indexes.iter().flat_map(|index| index.tree_layouts())
    }

    /// How many codes describe a stream: one for each attribute, and then [those of its consent](Consent::codes).
    pub fn code_count(&self) -> usize {
        self.attributes.len() + self.consent.as_ref().map_or(0, Consent::code_count)
    }

    /// A stream's point in each tree, with the weight of the label there; or `None` if the codes are not the task's.
    pub fn points(&self, codes: &[Code]) -> Option<Vec<(u128, u32)>> {
        self.schema().points(codes)
    }

    /// The function behind the masks, under the lattice scheme.
    pub fn lattice(&self) -> Option<&Prf> {
        self.lattice.as_ref()
    }

    /// The bytes of one server's key for one tree.
    pub fn key_len(&self, layout: &TreeLayout) -> usize {
        let vector_len = |prf: &Prf| VectorKey::encoded_len(&layout.tree, prf.parameters().dimension());
        self.lattice.as_ref().map_or_else(|| layout.tree.key_len(), vector_len)
    }

    /// The words in one round of the measure at this position.
    pub fn width(&self, measure: u16) -> usize {
        let last = self.tree_layouts().last().filter(|_| self.lattice.is_none());
        self.measures[usize::from(measure)].parts() * last.map_or(1, |last| last.lanes_before + last.tree.lanes().len())
    }

    /// Where, among these words, a part has its first lane in a tree. Its other lanes follow.
    pub fn first_word(&self, measure: u16, part: usize, layout: &TreeLayout) -> usize {
        if self.lattice.is_some() {
            return part;
        }
        layout.lanes_before * self.measures[usize::from(measure)].parts() + part * layout.tree.lanes().len()
    }

    /// The largest size of a part in one reading, once a weight has multiplied it.
    pub fn magnitude(&self, measure: u16, part: usize) -> u128 {
        magnitude(&self.measures[usize::from(measure)], part, self.consent.as_ref())
    }

    pub(crate) fn check_widths(&self) -> Result<(), Error> {
        let Some((measure, position)) =
            self.measures.iter().zip(0..).find(|&(_, position)| self.width(position) > MAX_WIDTH)
        else {
            return Ok(());
        };
        let [bytes, limit] = [self.width(position), MAX_WIDTH].map(|words| thousands(8 * words as u64));
        Err(Error::new(
            format!("a reading of {} would take {bytes} bytes, and the limit is {limit}", quote(&measure.name)),
            "it takes 8 for each bucket, lane, label and index multiplied together, so use fewer of one",
        ))
    }
}

fn magnitude(measure: &Measure, part: usize, consent: Option<&Consent>) -> u128 {
    let weight = consent.and_then(Consent::max_weight).filter(|_| part == 0).unwrap_or(1);
    u128::from(measure.magnitude_of(part)) * u128::from(weight)
}

/// The smallest parameters under which a total of `readings` is exact, even if each is a run of its own.
pub(crate) fn lattice_parameters(
    measures: &[Measure],
    consent: &Consent,
    readings: Option<u64>,
) -> Result<Parameters, Error> {
    let parts = measures
        .iter()
        .flat_map(|measure| (0..measure.parts()).map(move |part| magnitude(measure, part, Some(consent))));
    let (largest, weight) = (parts.max().unwrap_or(0).max(1), u128::from(consent.max_weight().unwrap_or(1)));
    let sized_for = |readings: u64| {
        let scale_bits = (u128::from(readings) * weight + 1).ilog2() + 2;
        let total_bits = u128::from(readings).checked_mul(largest)?.checked_ilog2()? + 2;
        Parameters::secure(scale_bits + total_bits, scale_bits).ok()
    };
    let fewer =
        std::iter::successors(Some(USUAL_READINGS), |readings| Some(readings / 2).filter(|&fewer| fewer >= 100));
    readings.map_or_else(|| fewer.into_iter().find_map(sized_for), sized_for).ok_or_else(|| {
        let cause = format!(
            "the lattice scheme cannot hold a total of {} readings of this size",
            thousands(readings.unwrap_or(100))
        );
        Error::new(
            cause,
            "lower `max_readings` or `max_weight`, narrow the measures' ranges or decimals, or use scheme = \"lanes\"",
        )
    })
}
