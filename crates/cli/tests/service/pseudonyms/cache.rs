//! Daily use, with and without a client's cache.

use std::process::Stdio;
use std::time::Duration;

use rusqlite::Connection;
use serde_json::{Value, json};
use veilsum::pseudonyms::{Backend, ClientFolder, Pseudonymizer};
use veilsum::{Error, Reason, Silent};
use veilsum_common::time::DAY;
use veilsum_pseudonym::Pseudonymized;

use super::Committee;
use crate::service::site::{Process, wait_until};

impl Committee {
    fn client(&self) -> Pseudonymizer {
        let folder = ClientFolder::open(&self.folder.path("o/client")).unwrap();
        Pseudonymizer::open(&folder, Backend::Tables, None, Duration::ZERO).unwrap()
    }

    /// The job of a day: 930 ids on day 0, and three more on each day after it.
    fn play(&self, day: i64) -> Result<Pseudonymized, Error> {
        let ids = Vec::from_iter((0..930 + 3 * day).map(|id| format!("MAC{id:06}")));
        let (ids, mut client) = (Vec::from_iter(ids.iter().map(String::as_str)), self.client());
        let done = client.run(&ids, (20_000 + day) * DAY, &Silent)?;
        client.forget(&ids).map(|()| done)
    }

    fn status(&self, folder: &str) -> Value {
        serde_json::from_str(&self.run(&format!("oprf status o/{folder} --format json")).stdout()).unwrap()
    }

    /// The values of the cache's rows.
    fn cached_rows(&self) -> Vec<Vec<u8>> {
        let connection = Connection::open(self.folder.path("o/client/cache.db")).unwrap();
        let mut rows = connection.prepare("SELECT value FROM state").unwrap();
        rows.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    /// Whether any file of the client has these bytes.
    fn holds(&self, bytes: &[u8]) -> bool {
        let mut files = self.folder.path("o/client").read_dir().unwrap();
        files.any(|file| std::fs::read(file.unwrap().path()).unwrap().windows(bytes.len()).any(|part| part == bytes))
    }
}

#[test]
fn daily_use_runs_out_on_the_day_foretold_and_lasts_with_the_cache() {
    let committee = Committee::new(2, &[1, 2], "--count 4000");
    let mut uncached = Vec::new();
    for day in 0..4 {
        let done = committee.play(day).unwrap();
        assert_eq!(done.forecast.as_ref().unwrap().days_left, 3 - day as u64);
        assert_eq!(done.notes().iter().any(|note| note.contains("--cache")), day > 0);
        uncached = done.pseudonyms;
    }
    let refusal = committee.play(4).unwrap_err();
    assert!(refusal.reason() == Reason::Exhausted && refusal.fix().contains("--cache"), "{refusal}");

    committee.run("oprf refill o/dealer --dir o --count 1000").stdout();
    committee.run("oprf cache on o/client").stdout();
    let first = committee.play(4).unwrap();
    assert_eq!((first.cached, first.resumed, first.forecast), (0, 4000 - 3738, None));
    for day in 5..15 {
        let done = committee.play(day).unwrap();
        assert!(done.pseudonyms.starts_with(&uncached) && done.notes().is_empty());
        assert_eq!(done.cached as i64, 930 + 3 * (day - 1));
        let forecast = done.forecast.unwrap();
        assert_eq!((forecast.per_day, forecast.days_left), (3, committee.metric(1, "material_left") / 3));
    }
    assert_eq!(committee.metric(1, "material_spent"), 3738 + 930 + 3 * 14);

    // The forecast follows the calendar, and ends with the use that it rests on.
    let client = committee.client();
    let per_day = |day: i64| client.forecasts(&client.survey(), (20_000 + day) * DAY).pop().map(|of| of.per_day);
    assert_eq!([15, 20, 22].map(per_day), [Some(3), Some(1), None]);
}

#[test]
fn the_status_and_a_note_say_how_many_days_are_left() {
    let committee = Committee::new(2, &[1, 2], "--count 200");
    assert!(committee.run("oprf status o/client").stdout().contains("no recent use"));
    committee.write_ids(10);
    assert!(!committee.pseudonymize("").stderr.contains("will last"));
    let forecast = json!([{"backend": "tables", "left": 190, "per_day": 10, "days_seen": 1, "days_left": 19}]);
    for folder in ["client", "server-1", "server-2"] {
        assert_eq!(committee.status(folder)["forecasts"], forecast);
        assert!(committee.run(&format!("oprf status o/{folder}")).stdout().contains("will last about 19 days"));
    }
    assert_eq!(committee.metric(1, "material_days_left"), 19);
    committee.write_ids(90);
    assert!(committee.pseudonymize("").stderr.contains("have the dealer run `veilsum oprf refill"));

    committee.folder.write("o/client/usage.bin", "damaged");
    assert!(committee.pseudonymize("").stderr.contains("less than a day: 10 evaluations left, at 90 a day"));
}

#[test]
fn cached_ids_need_no_server_until_they_are_forgotten_or_the_cache_is_off() {
    let mut committee = Committee::new(2, &[1, 2], "--count 1000");
    committee.write_ids(300);
    let plain = committee.pseudonymize("").stdout();
    assert_eq!(committee.status("client")["cache"], false);
    let ran = committee.pseudonymize("--cache");
    assert!(ran.stderr.contains("Whoever takes the folder") && ran.stdout() == plain);
    assert_eq!(committee.status("client")["cache"], true);
    committee.kill(1);
    let ran = committee.pseudonymize("");
    assert!(ran.stderr.contains("300 of them from the cache") && ran.stdout() == plain);

    let before = committee.cached_rows();
    assert!(before.len() == 300 && committee.holds(&before[0]) && !committee.holds(b"MAC000"));
    let forget = || committee.run("oprf cache forget o/client MAC000007 MAC000007 MAC000299 nobody").stdout();
    assert_eq!([forget(), forget()], [2, 0].map(|count| format!("Erased {count} of 3 ids from the cache.\n")));
    let after = committee.cached_rows();
    assert!(after.len() == 298 && before.iter().filter(|row| !after.contains(row)).all(|row| !committee.holds(row)));
    committee.pseudonymize("").assert_refused("2 are needed");
    committee.start(1);
    assert_eq!(committee.pseudonymize("").stdout(), plain);
    assert_eq!(committee.metric(1, "material_spent"), 602);

    committee.run("oprf cache off o/client").stdout();
    assert!(!committee.holds(&after[0]) && !committee.folder.path("o/client/cache.db").exists());
    assert!(!committee.pseudonymize("").stderr.contains("from the cache"));
    assert_eq!(committee.metric(1, "material_spent"), 902);
}

#[test]
fn erasing_reaches_the_pseudonyms_of_unfinished_work() {
    let committee = Committee::new(2, &[1, 2], "--count 4");
    let ids = ["MAC000000", "MAC000001"];
    let pseudonyms = committee.client().pseudonyms(&ids, &Silent).unwrap().0;
    let held = || Vec::from_iter(pseudonyms.iter().map(|pseudonym| committee.holds(&pseudonym.0)));
    committee.run("oprf cache on o/client").stdout();
    assert_eq!(committee.client().pseudonyms(&ids, &Silent).unwrap(), (pseudonyms.clone(), 2));
    assert_eq!(held(), [true, true]);
    committee.run("oprf cache forget o/client MAC000000").stdout();
    assert_eq!(held(), [false, true]);
    committee.run("oprf cache off o/client").stdout();
    assert_eq!(held(), [false, false]);
}

#[test]
fn a_cache_of_another_deal_or_a_damaged_one_is_refused_and_can_be_erased() {
    let [ours, theirs] = [(); 2].map(|()| Committee::new(2, &[1, 2], "--count 10"));
    let [own, other] = [&ours, &theirs].map(|committee| {
        committee.write_ids(3);
        committee.pseudonymize("--cache").stdout()
    });
    assert_ne!(own, other);
    let copy = |file: &str| std::fs::copy(theirs.folder.path(file), ours.folder.path(file)).unwrap();
    copy("o/client/cache.db");
    ours.pseudonymize("").assert_refused("veilsum oprf cache off");
    // Even the secret that made it does not open it under another deal.
    copy("o/client/secrets.toml");
    std::fs::remove_file(ours.folder.path("o/client/veilsum.db")).unwrap();
    ours.pseudonymize("").assert_refused("veilsum oprf cache off");

    theirs.folder.write("o/client/cache.db", &"\0".repeat(8192));
    theirs.pseudonymize("").assert_refused("veilsum oprf cache off");
    theirs.run("oprf cache off o/client").stdout();
    assert_eq!(theirs.pseudonymize("--cache").stdout(), other);
}

#[test]
fn the_cache_survives_kill_9_and_two_runs_at_once() {
    let committee = Committee::new(2, &[1, 2], "--count 5000");
    committee.write_ids(3500);
    let start = |out: &str| {
        let arguments = ["pseudonymize", "o/client", "ids.csv", "--column", "id", "--cache", "--out", out];
        Process(committee.folder.command(&arguments).stderr(Stdio::null()).spawn().unwrap())
    };
    let killed = start("killed.csv");
    wait_until(|| committee.metric(2, "material_spent") >= 2048);
    drop(killed);
    for mut run in ["a.csv", "b.csv"].map(start) {
        assert!(run.0.wait().unwrap().success());
    }
    let [a, b] = ["a.csv", "b.csv"].map(|name| std::fs::read_to_string(committee.folder.path(name)).unwrap());
    assert!(a == b && committee.cached_rows().len() == 3500 && committee.metric(1, "material_spent") <= 3500 + 1024);
}
