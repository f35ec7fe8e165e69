//! Random queries. Text in `«ours¦theirs»` differs between the two dialects.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::sqlite::world::{Domain, EDGES, WORDS, World};

const COMPARISONS: [&str; 6] = ["=", "<>", "<", "<=", ">", ">="];
const FIELDS: [(&str, &str, i64); 5] =
    [("hour", "%H", 24), ("dow", "%w", 7), ("day", "%d", 31), ("month", "%m", 12), ("minute", "%M", 31)];

/// How to read a column of SQLite's answer.
#[derive(Clone, Copy)]
pub(crate) enum Reading {
    /// An integer in units of these decimals, or text. It must match exactly.
    Exact(u32),
    /// A float in units of these decimals. It must match to six decimals.
    Ratio(u32),
}

pub(crate) struct RandomQuery {
    template: String,
    pub(crate) columns: Vec<Reading>,
}

impl RandomQuery {
    pub(crate) fn sql(&self, for_sqlite: bool) -> String {
        let choose = |part: &str| match part.split_once('»') {
            Some((both, rest)) => format!("{}{rest}", both.split('¦').nth(for_sqlite.into()).unwrap()),
            None => part.to_owned(),
        };
        self.template.split('«').map(choose).collect()
    }
}

pub(crate) struct Generator<'a> {
    pub(crate) world: &'a World,
    pub(crate) rng: &'a mut ChaCha8Rng,
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        *options.choose(self.rng).unwrap()
    }

    fn below(&mut self, end: usize) -> usize {
        self.rng.random_range(0..end)
    }

    fn constant(&mut self, domain: &Domain) -> String {
        match domain {
            _ if self.below(20) == 0 => "NULL".to_owned(),
            Domain::Words(_) => format!("'{}'", self.pick(&WORDS).replace('\'', "''")),
            Domain::Integers(low, high) => {
                format!("{}{}", self.rng.random_range(low - 1..=high + 1), self.pick(&["", "", ".5"]))
            }
        }
    }

    fn attribute_test(&mut self) -> String {
        if self.world.attributes.is_empty() {
            return self.pick(&["TRUE", "TRUE", "1 < 2", "NULL"]).to_owned();
        }
        let number = self.below(self.world.attributes.len());
        self.column_test(&format!("a{number}"), &self.world.attributes[number])
    }

    fn dimension_test(&mut self) -> String {
        let number = self.below(self.world.dimensions.len());
        self.column_test(&format!("d{number}"), &self.world.dimensions[number])
    }

    /// True one time in `times`, if the task has dimensions.
    fn wants_dimension(&mut self, times: usize) -> bool {
        !self.world.dimensions.is_empty() && self.below(times) == 0
    }

    fn column_test(&mut self, name: &str, domain: &Domain) -> String {
        let (one, other, not) = (self.constant(domain), self.constant(domain), self.pick(&["", "NOT "]));
        match (self.below(7), domain) {
            (0, _) => format!("{name} IS {not}NULL"),
            (1, _) => format!("{name} {not}IN ({one}, {other})"),
            (2, _) => format!("{name} {not}BETWEEN {one} AND {other}"),
            (3, Domain::Words(_)) => format!("{name} {not}LIKE '{}'", self.pick(&["S%", "%d", "_t%", "%", "s__d"])),
            (3, Domain::Integers(..)) => format!("{name} % 2 = {one} - {name}"),
            (4, _) => format!("{one} {} {name}", self.pick(&COMPARISONS)),
            _ => format!("{name} {} {one}", self.pick(&COMPARISONS)),
        }
    }

    fn instant(&mut self) -> String {
        let instant = self.pick(&self.world.rounds) + jiff::SignedDuration::from_secs(self.pick(&[0, 0, -1, 1, 1800]));
        format!("«'{instant}'¦{}»", instant.as_second())
    }

    fn field(&mut self) -> (String, i64) {
        let (name, format, size) = self.pick(&FIELDS);
        (format!("«extract({name} FROM time)¦CAST(strftime('{format}', local) AS INTEGER)»"), size)
    }

    fn time_test(&mut self) -> String {
        match self.below(3) {
            0 => format!("time {} {}", self.pick(&COMPARISONS), self.instant()),
            1 => format!("time {}BETWEEN {} AND {}", self.pick(&["", "NOT "]), self.instant(), self.instant()),
            _ => {
                let (field, size) = self.field();
                format!("{field} {} {}", self.pick(&COMPARISONS), self.rng.random_range(0..size))
            }
        }
    }

    fn any_test(&mut self) -> String {
        if self.wants_dimension(2) {
            return self.dimension_test();
        }
        if self.below(2) == 0 { self.attribute_test() } else { self.time_test() }
    }

    fn formula(&mut self, test: fn(&mut Self) -> String, depth: u32) -> String {
        match if depth == 0 { 9 } else { self.below(6) } {
            0 => format!("NOT ({})", self.formula(test, depth - 1)),
            1 => format!("({} AND {})", self.formula(test, depth - 1), self.formula(test, depth - 1)),
            2 | 3 => format!("({} OR {})", self.formula(test, depth - 1), self.formula(test, depth - 1)),
            _ => test(self),
        }
    }

    fn key(&mut self) -> String {
        if self.wants_dimension(2) {
            let [one, other] = [(); 2].map(|()| self.below(self.world.dimensions.len()));
            return match self.below(4) {
                0 => format!("CASE WHEN {} THEN 'in' ELSE 'out' END", self.formula(Self::dimension_test, 1)),
                1 => format!("d{one} || coalesce(d{other}, '?')"),
                _ => format!("d{one}"),
            };
        }
        let number = self.below(self.world.attributes.len().max(1));
        match (self.below(10), self.world.attributes.get(number)) {
            (0..=2, Some(_)) => format!("a{number}"),
            (3, Some(Domain::Integers(..))) => format!("a{number} «//¦/» {}", self.pick(&[2, 100])),
            (4, Some(_)) => format!("CASE WHEN {} THEN 'in' ELSE 'out' END", self.formula(Self::attribute_test, 1)),
            (5, _) => "time".to_owned(),
            (6, _) => "«time::date¦date(local)»".to_owned(),
            (7, _) => "«date_trunc('month', time)::date¦date(local, 'start of month')»".to_owned(),
            (8, _) => "«date_trunc('week', time)::date¦date(local, '-6 days', 'weekday 1')»".to_owned(),
            _ => self.field().0,
        }
    }

    fn aggregate(&mut self) -> (String, Reading) {
        let number = self.below(self.world.measures.len());
        let (measure, decimals) = (format!("m{number}"), self.world.measures[number]);
        let filter = if self.below(3) == 0 {
            format!(" FILTER (WHERE {})", self.formula(Self::any_test, 2))
        } else {
            String::new()
        };
        let price = format!(
            "CASE WHEN {} THEN «0.25¦25» WHEN {} THEN «-1.5¦-150» {}END",
            self.formula(Self::any_test, 1),
            self.any_test(),
            self.pick(&["", "ELSE 0 ", "ELSE «2¦200» "])
        );
        let (test, one) = (self.any_test(), format!("«1¦{}»", 10i64.pow(decimals)));
        let (call, reading) = match self.below(15) {
            12 | 13 => {
                let (edge, comparison) = (self.pick(&EDGES), self.pick(&["<", ">="]));
                let within = format!(
                    "«{measure} {comparison} {}¦raw_{measure} {comparison} {edge}»",
                    veilsum_common::fixed_point::format(edge, decimals)
                );
                (
                    format!("COUNT(CASE WHEN {within} {} {test} THEN 1 END)", self.pick(&["AND", "OR"])),
                    Reading::Exact(0),
                )
            }
            14 => {
                let [count, sum, squares] =
                    [format!("COUNT({measure})"), format!("TOTAL({measure})"), format!("TOTAL({measure} * {measure})")];
                return (
                    format!("«VARIANCE({measure})¦({squares} - {sum} * {sum} / {count}) / ({count} - 1)»"),
                    Reading::Ratio(2 * decimals),
                );
            }
            0 => ("COUNT(*)".to_owned(), Reading::Exact(0)),
            1 => (format!("COUNT({measure})"), Reading::Exact(0)),
            2 | 3 => ("COUNT(DISTINCT stream)".to_owned(), Reading::Exact(0)),
            4 => (format!("AVG({measure})"), Reading::Ratio(decimals)),
            5 => (format!("SUM({measure} * {price})"), Reading::Exact(decimals + 2)),
            6 => (format!("AVG({price} * {measure})"), Reading::Ratio(decimals + 2)),
            7 => (format!("AVG(CASE WHEN {test} THEN {measure} ELSE 0 END)"), Reading::Ratio(decimals)),
            8 => (format!("SUM(coalesce(2 * {measure} - {one}, {one}))"), Reading::Exact(decimals)),
            9 => (format!("SUM({measure}) «¦* 1.0» / COUNT(DISTINCT stream)"), Reading::Ratio(decimals)),
            _ => (format!("SUM({measure})"), Reading::Exact(decimals)),
        };
        (call + &filter, reading)
    }

    pub(crate) fn query(&mut self) -> RandomQuery {
        let keys: Vec<String> = (0..self.below(4)).map(|_| self.key()).collect();
        let aggregates: Vec<(String, Reading)> = (0..=self.below(3)).map(|_| self.aggregate()).collect();
        let outputs = keys.iter().map(|key| (key.clone(), Reading::Exact(0))).chain(aggregates);
        let (outputs, columns): (Vec<String>, Vec<Reading>) = outputs.unzip();
        let outputs: Vec<String> =
            outputs.iter().enumerate().map(|(number, output)| format!("{output} AS c{number}")).collect();
        let mut template = format!("SELECT {} FROM readings WHERE TRUE", outputs.join(", "));
        for test in [Self::attribute_test, Self::time_test] {
            if self.below(2) == 0 {
                template += &format!(" AND {}", self.formula(test, 2));
            }
        }
        if self.wants_dimension(4) {
            template += &format!(" AND {}", self.formula(Self::dimension_test, 2));
        }
        if self.wants_dimension(4) {
            let (one, other) = (self.dimension_test(), self.formula(Self::any_test, 1));
            let (not, connective) = self.pick(&[("", "OR"), ("NOT ", "AND")]);
            template += &format!(" AND {not}({one} {connective} {other})");
        }
        if !keys.is_empty() {
            let names: Vec<String> = (0..keys.len()).map(|number| format!("c{number}")).collect();
            let positions: Vec<String> = (1..=keys.len()).map(|position| position.to_string()).collect();
            let spellings =
                [names.join(", "), positions.join(", "), keys.join(", "), format!("«ALL¦{}»", names.join(", "))];
            template += &format!(" GROUP BY {}", spellings[self.below(4)]);
        }
        template +=
            self.pick(&["", "", "", " HAVING COUNT(*) > 2", " HAVING SUM(m0) < 0 OR COUNT(DISTINCT stream) = 1"]);
        if !keys.is_empty() {
            let first = self.pick(&["", "", "SUM(m0) DESC «¦NULLS LAST», "]);
            let order = |number| {
                format!("c{number} {} {}", self.pick(&["", "DESC"]), self.pick(&["«¦NULLS LAST»", "NULLS FIRST"]))
            };
            template += &format!(" ORDER BY {first}{}", (0..keys.len()).map(order).collect::<Vec<_>>().join(", "));
            template += self.pick(&["", "", " LIMIT 5", " LIMIT 3 OFFSET 2"]);
        }
        RandomQuery { template, columns }
    }
}
