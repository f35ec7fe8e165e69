//! Dishonest devices with valid credentials and tags, among honest ones; and a leader that deviates.

mod cheater;
mod dimensions;
mod keys;
mod leader;
mod uploads;
mod wide;

use veilsum_common::Reason;
use veilsum_core::Role;
use veilsum_device::gateway::Readings;
use veilsum_engine::replica::Status;
use veilsum_protocol::{Inquiry, Outcome};

use crate::rules::site::{EXACT, Site};

/// `kind` has an undeclared code, 3. `age` has two full lanes, and `income` two full ones and two wide.
const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n\
    attributes = { age.range = [0, 300], income.range = [0, 100000], kind.range = [0, 1] }\n\
    indexes = [{ attributes = ['age'] }, { attributes = ['income'] }, { attributes = ['kind'] }]\n\
    measures.v.range = [-5, 1000]\nmeasures.w = { range = [-3, 9], variance = true, buckets = [4] }\n";

/// The trees of [`TASK`], and the places of their attributes' codes.
const AGE: usize = 0;
const INCOME: usize = 1;
const KIND: usize = 2;

const ROUNDS: i64 = 8;
const INVALID_KEY: Outcome = Outcome::Refused(Reason::InvalidKey);
const INVALID_UPLOAD: Outcome = Outcome::Refused(Reason::InvalidUpload);

/// Each honest stream's codes. They have the ends of every range.
const HONEST: [[u64; 3]; 5] = [[0, 0, 0], [300, 100_000, 1], [301, 100_001, 2], [41, 20_007, 0], [41, 20_009, 1]];

fn honest_values(stream: usize) -> [Vec<(i64, i64)>; 2] {
    let own = |ends: [i64; 3]| (0..ROUNDS).map(|round| (round, ends[(round as usize + stream) % 3])).collect();
    [own([-5, 1000, 17 + stream as i64]), own([-3, 9, 4])]
}

fn site_with(privacy: &str) -> Site {
    let site = Site::of_task(&format!("{TASK}{privacy}"), 1);
    for (stream, codes) in HONEST.iter().enumerate() {
        assert_eq!(site.send(Readings::new(&format!("honest-{stream}"), codes, &honest_values(stream))).accepted, 8);
    }
    site
}

fn site() -> Site {
    site_with(EXACT)
}

/// The honest streams' sum of `v` and their number, where their code at `place` is within `codes`.
fn plain(place: usize, codes: std::ops::RangeInclusive<u64>, rounds: std::ops::Range<i64>) -> String {
    let streams = Vec::from_iter((0..HONEST.len()).filter(|&stream| codes.contains(&HONEST[stream][place])));
    let values = streams.iter().flat_map(|&stream| honest_values(stream)[0].clone());
    format!(
        "{},{}",
        values.filter(|(round, _)| rounds.contains(round)).map(|(_, value)| value).sum::<i64>(),
        streams.len()
    )
}

fn totals(site: &Site, filter: &str) -> Inquiry {
    format!("SELECT SUM(v), COUNT(DISTINCT stream) FROM readings WHERE {filter} AND {}", site.during(0, ROUNDS)).into()
}

/// Holds answers through each tree, and both of `age`'s lanes, to plain sums over the honest streams.
#[track_caller]
fn assert_only_the_honest_count(site: &Site) {
    for (filter, place, codes) in
        [("kind = 0", KIND, 0..=0), ("kind = 1", KIND, 1..=1), ("age < 64", AGE, 0..=63), ("age = 41", AGE, 41..=41)]
    {
        assert_eq!(site.ask(totals(site, filter)), Ok(plain(place, codes, 0..ROUNDS)), "{filter}");
    }
}

/// Both servers' status, which must agree on what has failed.
fn status(site: &Site) -> Status {
    let [leaders, helpers] = Role::BOTH.map(|role| site.servers.replica(role).status().unwrap());
    let failures =
        |own: &Status| (own.invalid_keys, own.invalid_uploads, own.last_invalid.clone(), own.first_expelled.clone());
    assert_eq!(failures(&leaders), failures(&helpers));
    leaders
}
