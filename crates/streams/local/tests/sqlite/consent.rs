//! Random policies, and the weight that each gives a request.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

const LABELS: [&str; 4] = ["study-7", "billing", "Süd", "study-70"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Equals,
    OneOf,
    Below,
    Between,
    Weight,
}

pub(crate) const KINDS: [Kind; 5] = [Kind::Equals, Kind::OneOf, Kind::Below, Kind::Between, Kind::Weight];

pub(crate) struct Consent {
    pub(crate) kind: Kind,
    pub(crate) is_lattice: bool,
    declares_labels: bool,
    range: [i64; 2],
    /// Where streams' thresholds and intervals end.
    edges: Vec<i64>,
}

impl Consent {
    pub(crate) fn random(kind: Kind, is_lattice: bool, rng: &mut ChaCha8Rng) -> Consent {
        let [low, high] = *[[0, 0], [-3, 12], [1, 300], [0, 65_535], [0, 4_294_967_295]]
            [..5 - 2 * usize::from(is_lattice)]
            .choose(rng)
            .unwrap();
        let edges = [
            low - 1,
            low,
            high,
            high + 1,
            high + 9,
            rng.random_range(low..=high),
            rng.random_range(low..=high) / 16 * 16,
        ];
        Consent { kind, is_lattice, declares_labels: high > 12, range: [low, high], edges: edges.into() }
    }

    pub(crate) fn has_thresholds(&self) -> bool {
        matches!(self.kind, Kind::Below | Kind::Between)
    }

    pub(crate) fn section(&self) -> String {
        let keys = match self.kind {
            Kind::Equals => "kind = 'equals'".to_owned(),
            Kind::OneOf => "kind = 'one_of', max = 3".to_owned(),
            Kind::Weight => "kind = 'weight', max = 2, max_weight = 5".to_owned(),
            Kind::Below => format!("kind = 'below', range = {:?}", self.range),
            Kind::Between => format!("kind = 'between', range = {:?}", self.range),
        };
        let is_declared = self.declares_labels && !self.has_thresholds();
        let labels = if is_declared { format!(", labels = {:?}", self.requests()) } else { String::new() };
        format!("consent = {{ {keys}{labels}, scheme = '{}' }}\n", if self.is_lattice { "lattice" } else { "lanes" })
    }

    /// At, just below and just above every edge; or every label, and one that nobody has.
    pub(crate) fn requests(&self) -> Vec<String> {
        if !self.has_thresholds() {
            return LABELS.iter().chain(&["study"]).map(|&label| label.into()).collect();
        }
        let near = self.edges.iter().flat_map(|edge| [edge - 1, *edge, edge + 1]);
        let near: std::collections::BTreeSet<i64> =
            near.filter(|request| (self.range[0]..=self.range[1]).contains(request)).collect();
        near.iter().map(i64::to_string).collect()
    }

    /// A cell, and the weight that it gives each of [`Consent::requests`].
    pub(crate) fn policy(&self, rng: &mut ChaCha8Rng) -> (String, Vec<i64>) {
        let (requests, mut ends) = (self.requests(), [0, 1].map(|_| *self.edges.choose(rng).unwrap()));
        let within = |start: i64, end: i64| {
            requests.iter().map(|request| (start..end).contains(&request.parse().unwrap()).into()).collect()
        };
        let most = match self.kind {
            _ if rng.random_bool(0.15) => return (String::new(), vec![0; requests.len()]),
            Kind::Below => return (ends[0].to_string(), within(i64::MIN, ends[0])),
            Kind::Between => {
                ends.sort_unstable();
                return (format!("{}..{}", ends[0], ends[1]), within(ends[0], ends[1]));
            }
            Kind::Equals => 1,
            Kind::Weight => 2,
            Kind::OneOf => 3,
        };
        let (count, mut weights) = (rng.random_range(1..=most), vec![0; requests.len()]);
        let chosen: Vec<usize> = [0, 1, 2, 3].sample(rng, count).copied().collect();
        let spell = |label: usize| {
            weights[label] = if self.kind == Kind::Weight { rng.random_range(1..=5) } else { 1 };
            let weight = if self.kind == Kind::Weight { format!("={}", weights[label]) } else { String::new() };
            format!(
                "{}{weight}",
                if rng.random_bool(0.2) { format!(" {} ", LABELS[label].to_uppercase()) } else { LABELS[label].into() }
            )
        };
        (chosen.into_iter().map(spell).collect::<Vec<_>>().join("|"), weights)
    }
}
