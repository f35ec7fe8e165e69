//! Generated histories of a deployment in either mode. Streams enrol, upload late, revise, change their attributes from a
//! past round, withdraw and are erased, and operators admit and amend. Meanwhile messages are lost, repeated and reordered,
//! power is cut, disks fill, keys rotate, rollups are built, rounds are archived and purged, and one server, both or the gateway is restored.
//!
//! Every answer equals plain SQL over the rows that count at that moment, or is refused. Once all is sent and admitted,
//! these rows are the user's. No mask serves two values, no noise serves two sets of data, and in exact mode no answered
//! round changes without admission.

mod answers;
mod fleet;
mod history;
mod model;
mod tasks;
mod wiretap;

use history::{Events, History};

#[test]
fn every_accepted_reading_counts_once_and_every_answer_is_right_or_refused() {
    let usual = if option_env!("VEILSUM_THOROUGH").is_some() { 600 } else { 350 };
    let histories = std::env::var("VEILSUM_HISTORIES").map_or(usual, |count| count.parse().unwrap());
    let first_seed: u64 = std::env::var("VEILSUM_FIRST_HISTORY").map_or(0, |seed| seed.parse().unwrap());
    let play = |seed: u64| {
        let failure = |_| Events::from([(format!("failed: history {}", first_seed + seed), 1)]);
        std::panic::catch_unwind(|| History::play(first_seed + seed)).unwrap_or_else(failure)
    };
    let mut events = Events::new();
    // Not on rayon's threads, which the servers need.
    let played = std::thread::scope(|scope| {
        let threads =
            [0, 1, 2].map(|first| scope.spawn(move || Vec::from_iter((first..histories).step_by(3).flat_map(play))));
        threads.map(|thread| thread.join().unwrap()).concat()
    });
    for (event, count) in played {
        *events.entry(event).or_default() += count;
    }
    println!("{events:#?}");
    assert_eq!(events.keys().find(|event| event.starts_with("failed")), None);
    // A change to the generator must not quietly stop reaching a case.
    let expected = [
        "archived",
        "answered with rollups on 0",
        "answered with rollups on 1",
        "answered with rollups on 2",
        "replay",
        "held",
        "revised",
        "back-dated",
        "erased",
        "rejoined after erasure",
        "checked for an erased id",
        "amended twice",
        "answered across versions",
        "answered with changes held",
        "repeated on data that has changed",
        "paid again",
        "not-enrolled",
        "re-enrolled",
        "left",
        "answered beside a long query",
        "restored the leader",
        "restored the helper",
        "restored the gateway",
        "restored both",
        "beyond repair",
        "query refused: try-again",
        "query refused: storage",
        "query refused: within-grace",
        "query refused: purged",
        "query refused: refilling",
    ];
    assert_eq!(expected.into_iter().find(|event| !events.contains_key(*event)), None);
    assert!(events["answered"] > histories);
}
