//! `veilsum agent` on standard input.

mod bad_lines;
mod dimensions;
mod mqtt;

use std::io::Write;
use std::process::Command;

use crate::common::{Folder, Ran};
use crate::service::site::{FOLDERS, HELPER, LEADER, Process, Site, TASK, wait_until};

const AGENT: [&str; 2] = ["agent", "d/devices"];

fn summing(more: &str) -> String {
    format!("{TASK}measures.v.combine = 'sum'\n{more}\n")
}

/// An event in January 2020, at a day and perhaps a time of it.
fn line(id: &str, time: &str, value: impl std::fmt::Display) -> String {
    format!("{{\"id\": \"{id}\", \"kind\": \"x\", \"day\": \"2020-01-{time}\", \"v\": {value}}}\n")
}

/// An agent that runs until it is dropped.
struct Running<'a> {
    process: Process,
    site: &'a Site,
}

impl Site {
    fn feed(&self, lines: &str, more: &[&str]) -> Ran {
        self.folder.veilsum_fed(&[&AGENT, more].concat(), lines)
    }

    fn agent_command(&self, more: &[&str]) -> Command {
        self.folder.command(&[&AGENT[..], &["--pause", "1s", "--max-wait", "2s"], more].concat())
    }

    fn run_agent(&self, mut command: Command) -> Running<'_> {
        command.stderr(std::fs::File::create(self.folder.path("agent.log")).unwrap());
        Running { process: Process(command.spawn().unwrap()), site: self }
    }

    /// The rows of an answer, with all that was held admitted.
    #[track_caller]
    fn answer(&self, sql: &str) -> String {
        self.admit();
        self.query(sql).stdout().lines().skip(1).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn sums(&self) -> String {
        self.answer("SELECT day(time), SUM(v) FROM readings GROUP BY 1 ORDER BY 1")
    }
}

impl Running<'_> {
    fn write(&mut self, lines: &str) {
        self.process.0.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.site.folder.path("agent.log")).unwrap()
    }

    /// Waits until it has said `text` so many times.
    #[track_caller]
    fn wait_for(&mut self, text: &str, times: usize) {
        wait_until(|| {
            assert_eq!(self.process.0.try_wait().unwrap(), None, "{}", self.log());
            self.log().matches(text).count() >= times
        });
    }

    /// Sends SIGTERM, and returns its summary.
    fn stop(mut self) -> String {
        self.process.signal("TERM");
        let summary = std::io::read_to_string(self.process.0.stdout.take().unwrap()).unwrap();
        assert!(self.process.0.wait().unwrap().success(), "{}", self.log());
        summary
    }
}

#[test]
fn help_lists_the_options() {
    insta::assert_snapshot!(Folder::new().veilsum(&["agent", "--help"]).stdout());
}

#[test]
fn later_events_are_combined_with_their_round_and_repeats_count_once() {
    let site = Site::running(&summing(""));
    let first =
        [line("a", "01 09:00", 1), line("a", "01 09:00", 1), line("a", "01 09:00", 2), line("a", "02", 4)].concat();
    assert_eq!(site.feed(&first, &[]).stdout(), "lines: 4 read, 0 refused\nrows: 2 accepted\n");
    assert_eq!(site.feed(&first, &[]).stdout(), "lines: 4 read, 0 refused\nrows: 0 accepted\n");
    let late = [line("a", "01 09:00", 8), line("a", "01 08:00", 16), line("b", "01", 32)].concat();
    assert_eq!(site.feed(&late, &[]).stdout(), "lines: 3 read, 0 refused\nrows: 2 accepted, 1 revised\n");
    // A file's rows and events go together.
    site.upload("a,2020-01-03 10:00,x,64\n", &[]).stdout();
    site.feed(&[line("a", "03 10:00", 64), line("a", "03 11:00", 128)].concat(), &[]).stdout();
    assert_eq!(site.sums(), "1,59 2,4 3,192");
}

#[test]
fn each_way_of_combining_gives_what_an_upload_of_all_the_lines_does() {
    let measures = [
        ("mean", ""),
        ("last", ""),
        ("min", ""),
        ("max", ""),
        ("sum", ", repeats = 'once'"),
        ("count", ", repeats = 'each'"),
    ];
    let measures = measures.map(|(how, more)| {
        format!("measures.v_{how} = {{ column = 'v', range = [0, 99], combine = '{how}'{more} }}\n")
    });
    let task = summing("measures.v.column = 'w'\nmeasures.v.repeats = 'once'\nmeasures.v.where.unit = 'kWh'")
        + &measures.concat();
    let task = task.replace("time = 'day'", "time = 'day', time_marks = 'end', missing = ['-1']");
    let events = [
        ("01 10:00", 1.4, 2, "kWh"),
        ("01 10:00", 2.4, 1, "kWh"),
        ("02 00:00", 7.0, 4, "kWh"),
        ("02 09:00", -1.0, 8, "kWh"),
        ("01 10:00", 1.4, 1, "kWh"),
        ("01 10:00", 2.4, 1, "kWh"),
        ("02 07:00", 9.0, 16, "MWh"),
        ("02 07:00", 3.0, 32, "kWh"),
    ];
    let lines = events.map(|(time, v, w, unit)| line("a", time, format!("{v}, \"w\": {w}, \"unit\": \"{unit}\"")));
    let site = Site::running(&task);
    for some in lines.chunks(2) {
        site.feed(&some.concat(), &[]).stdout();
    }
    site.folder.write("all.jsonl", &lines.concat());
    let sql = "SELECT day(time), SUM(v), SUM(v_mean), SUM(v_last), SUM(v_min), SUM(v_max), SUM(v_sum), SUM(v_count) \
               FROM readings GROUP BY 1 ORDER BY 1";
    let expected = site.run(&["run", "task.toml", "all.jsonl", "--sql", sql, "--format", "csv"]).stdout();
    assert_eq!(site.query(sql).stdout(), expected);
    assert!(expected.ends_with("1,8,3,7,1,7,12,5\n2,40,6,3,3,9,12,2\n"), "{expected}");
}

#[test]
fn an_event_that_a_file_had_counts_once_among_others_of_its_time() {
    let site = Site::running(&summing("measures.w = { range = [0, 99], combine = 'sum' }"));
    let event = |v: u32, w: u32| line("a", "01 10:00", format!("{v}, \"w\": {w}"));
    site.folder.write("first.jsonl", &event(1, 1));
    site.run(&["upload", "d/devices", "first.jsonl"]).stdout();
    for lines in [event(2, 2), event(1, 1), event(1, 2), [event(1, 2), event(1, 1), event(2, 2)].concat()] {
        site.feed(&lines, &[]).stdout();
    }
    assert_eq!(site.answer("SELECT SUM(v), SUM(w) FROM readings"), "4,5");
}

#[test]
fn without_combine_a_later_value_replaces_and_rounding_refuses_nothing() {
    let site = Site::running(TASK);
    let ran = site.feed(&[line("a", "01", 0.4), line("a", "02", 0.4), line("a", "02 12:00", 5)].concat(), &[]);
    assert!(
        ran.status == 0 && ran.stderr.contains("2 values rounded") && ran.stderr.contains("1 value replaced"),
        "{ran:?}"
    );
    assert!(
        site.feed(&[line("a", "01", 7), line("a", "02", 5)].concat(), &[])
            .stdout()
            .ends_with("1 accepted, 1 revised\n")
    );
    assert_eq!(site.sums(), "1,7 2,5");
}

#[test]
fn a_register_gives_the_same_rounds_in_any_pieces() {
    let site = Site::running(&format!("{TASK}measures.v.cumulative = true\n"));
    let readings =
        [("02", 100), ("02 12:00", 103), ("03", 110), ("03 06:00", 0), ("03 12:00", 112), ("06", 140), ("07", 141)];
    for some in readings.chunks(2) {
        site.feed(&String::from_iter(some.iter().map(|&(time, value)| line("a", time, value))), &[]).stdout();
    }
    let ran = site.feed(&[line("a", "04", 120), line("a", "01", 95), line("a", "08", 143)].concat(), &[]);
    assert!(ran.status == 0 && ran.stderr.contains("1 late reading left out"), "{ran:?}");
    site.feed(&line("a", "08", 150), &[]).assert_refused("had another reading at this time");
    assert_eq!(site.sums(), "1,5 2,10 3,11 4,9 5,10 6,1 7,2");
}

#[test]
fn an_open_round_stays_on_disk_until_it_ends() {
    let task = summing("measures.v.repeats = 'each'\nservice.grace = '0s'").replace("'1d'", "'4s'");
    let (site, event) = (Site::running(&task), "{\"id\": \"a\", \"kind\": \"x\", \"v\": 1}\n");
    let stamped = ["--time-on-arrival"];
    let mut fed = 0;
    // A round may end during a run, and then none is left open.
    wait_until(|| {
        fed += 2;
        site.feed(&event.repeat(2), &stamped).stdout().ends_with(" open\n")
    });
    let mut agent = site.run_agent(site.agent_command(&stamped));
    agent.wait_for("accepted", 1);
    assert!(agent.stop().starts_with("lines: 0 read"));
    wait_until(|| {
        fed += 1;
        site.feed(event, &stamped).stdout().ends_with(" open\n")
    });
    wait_until(|| site.run(&["upload", "d/devices"]).stdout().starts_with("1 accepted"));
    assert_eq!(site.answer("SELECT SUM(v) FROM readings"), fed.to_string());
}

#[test]
fn it_records_while_either_server_is_down() {
    let mut site = Site::deployed(&summing(""));
    site.feed(&line("a", "01", 1), &["--retry-for", "0s"]).assert_refused("nothing is lost");
    let mut command = site.agent_command(&[]);
    command.stderr(std::fs::File::create(site.folder.path("agent.log")).unwrap());
    let mut process = Process(command.spawn().unwrap());
    for (event, said, server) in
        [(line("a", "01 10:00", 2), "keeps recording", LEADER), (line("b", "01", 4), "the helper has yet", HELPER)]
    {
        let mut agent = Running { process, site: &site };
        agent.write(&event);
        agent.wait_for(said, 1);
        process = agent.process;
        site.start(server);
    }
    let mut agent = Running { process, site: &site };
    agent.wait_for("both servers are reached again", 1);
    // The last line may still wait for its pause.
    drop(agent.process.0.stdin.take());
    assert!(agent.process.0.wait().unwrap().success());
    assert_eq!(site.sums(), "1,7");
}

#[test]
fn it_follows_the_file_of_streams_amendments_withdrawals_and_erasures() {
    let site = Site::running(&summing(""));
    site.folder.write("streams.csv", "id,kind\nalice,x\nbob,x\n");
    let mut agent = site.run_agent(site.agent_command(&["--streams", "streams.csv", "--time-on-arrival"]));
    agent.write(&[line("alice", "01", 1), "{\"id\": \"bob\", \"v\": 5}\n".into(), line("bob", "01", 2)].concat());
    agent.wait_for("2 rows accepted", 1);
    site.run(&AGENT).assert_refused("another agent is running");
    site.run(&["withdraw", "d/devices", "--stream", "alice", "--from", "2020-01-02"]).stdout();
    site.run(&["erase", "d/devices", "--stream", "bob"]).stdout();

    site.folder.write("new.toml", &summing("").replace("'y'", "'y', 'z'"));
    for folder in FOLDERS {
        site.run(&["amend", folder, "new.toml", "--from", "2020-01-05"]).stdout();
    }
    agent.wait_for("version 2 of the task", 1);
    site.folder.write("streams.csv", "no,table\n");
    agent.write(&line("alice", "03", 4));
    agent.wait_for("the file of streams stays as it was", 1);
    site.folder.write("streams.csv", "id,kind\nalice,x\nbob,x\ncarol,z\n");
    agent.write(&[line("bob", "03", 8), line("carol", "06", 16)].concat());
    agent.wait_for("1 row accepted", 1);
    // Nothing is open, as the erasure has taken the event that waited.
    assert_eq!(agent.stop(), "lines: 6 read, 0 refused, 2 of withdrawn or erased streams\nrows: 3 accepted\n");
    assert_eq!(site.answer("SELECT kind, SUM(v) FROM readings GROUP BY kind ORDER BY kind"), "x,1 z,16");
}

#[test]
fn consent_comes_with_a_streams_first_line() {
    let site = Site::running(TASK);
    site.feed(&line("a", "01", "1, \"consent\": \"no\""), &[]).assert_refused("the task has no [consent]");
    let task = std::fs::read_to_string(crate::common::example("consent/task.toml")).unwrap();
    let (site, readings) =
        (Site::running(&task), std::fs::read_to_string(crate::common::example("readings.csv")).unwrap());
    let as_json = |row: &str| {
        let cells = ["meter", "day", "kwh", "exported"].into_iter().zip(row.split(','));
        format!("{}\n", serde_json::Value::from_iter(cells))
    };
    let (lines, homes) =
        (String::from_iter(readings.lines().skip(1).map(as_json)), crate::common::example("consent/homes.csv"));
    site.feed(lines.lines().next().unwrap(), &[]).assert_refused("there is no column");
    site.feed(&lines, &["--streams", &homes]).stdout();
    // An upload finds the same attributes, consent and values.
    let again =
        site.run(&["upload", "d/devices", &crate::common::example("readings.csv"), "--streams", &homes]).stdout();
    assert!(again.starts_with("0 accepted") && again.ends_with("0 late, 0 refused\n"), "{again}");
}

#[test]
fn a_restored_folder_replaces_nothing_that_it_has_forgotten() {
    let site = Site::running(&summing(""));
    let copy = |from: &str, to: &str| {
        let script = format!("rm -rf {to} && cp -r {from} {to}");
        assert!(
            Command::new("sh").args(["-c", &script]).current_dir(site.folder.path(".")).status().unwrap().success()
        );
    };
    site.feed(&line("a", "01", 1), &[]).stdout();
    copy("d/devices", "copy");
    site.feed(&line("a", "02", 2), &[]).stdout();
    copy("copy", "d/devices");
    site.feed(&[line("a", "02 10:00", 4), line("a", "03", 8)].concat(), &[])
        .assert_refused("already sent with another value");
    // It now knows the servers' value, and adds to that.
    site.feed(&line("a", "02 10:00", 4), &[]).stdout();
    assert_eq!(site.sums(), "1,1 2,6 3,8");

    // It has forgotten a revision, and a stream's new attributes.
    copy("d/devices", "copy");
    site.feed(&line("a", "01 10:00", 16), &[]).stdout();
    site.upload("a,2020-01-04,y,64\n", &["--re-enrol-from", "2020-01-04"]).stdout();
    copy("copy", "d/devices");
    let moved = |time: &str, value: u32| line("a", time, value).replace("\"x\"", "\"y\"");
    site.feed(&moved("05", 128), &[]).stdout();
    site.feed(&moved("01 11:00", 32), &[]).assert_refused("already sent with another value");
    site.feed(&moved("01 11:00", 32), &[]).stdout();
    assert_eq!(site.sums(), "1,49 2,6 3,8 4,64 5,128");
}
