//! Lines that the agent refuses, and what it says of them.

use super::{line, summing};
use crate::service::site::{Site, TASK};

#[test]
fn a_bad_line_is_named_and_affects_no_other() {
    let site = Site::running(&summing(""));
    site.folder.write("streams.csv", "id,kind\na,x\nb,z\n");
    let bad = [
        ("{\"id\": \"a\",\n".into(), "line 2: the line is not one JSON object"),
        (line("b", "01", 1), "streams.csv, line 3, column \"kind\": the value is not one of"),
        (line("c", "01", 1), "stream \"c\" is not in streams.csv"),
        (line("a", "01", "\"many\""), "line 8, column \"v\": the value is not a number"),
        (line("a", "01", 1).replace("2020", "2399"), "line 10: the round at 2399-01-01"),
        (
            line("a", "01", format!("1, \"pad\": \"{}\"", "x".repeat(200_000))),
            "line 12: the line is longer than 65,536 bytes",
        ),
        (line("a", "01", 1).replace("\"v\"", "\"value\""), "line 14: no key is a measure's"),
        (line("a", "01", 1).replace("day", "when"), "line 16: there is no key \"day\""),
        (line("a", "01", "1, \"v\": 2"), "are both headed \"v\""),
        (line("a", "01 23:00", 1_000_000), "event at 2020-01-01T23:00:00+00:00: with it, the round's value is outside"),
    ];
    let good = |hour: usize| line("a", &format!("01 {hour:02}:00"), 1);
    let lines: String = bad.iter().enumerate().map(|(hour, (bad, _))| good(hour) + bad).collect();
    let ran =
        site.feed(&(lines + &line("a", "01", "null") + "\r\n" + good(20).trim_end()), &["--streams", "streams.csv"]);
    for (_, cause) in &bad {
        ran.assert_refused(cause);
    }
    assert_eq!(ran.stdout, "lines: 22 read, 10 refused, 1 without a value\nrows: 1 accepted\n");
    assert_eq!(site.sums(), "1,11");

    site.feed(&line("a", "02", 1).replace("\"x\"", "\"y\""), &[]).assert_refused("enrolled with other attributes");
    site.feed(&line(&"n".repeat(2000), "02", 1), &[]).assert_refused("longer than 1024 bytes");
}

#[test]
fn no_message_shows_a_reading_an_attribute_or_a_category() {
    let site = Site::running(&format!(
        "{TASK}attributes.age.range = [0, 9]\ndimensions.screen.values = ['home']\n\
         measures.total = {{ range = [0, 9999], cumulative = true, gaps = 'skip' }}\n\
         consent = {{ kind = 'one_of', max = 1, labels = ['bills'] }}\n"
    ));
    site.folder.write("streams.csv", "id,kind,consent\na,x,bills\nb,777,bills\nc,x,777\n");
    let event = |id: &str, time: &str, value: &str| line(id, time, format!("{value}, \"age\": 1"));
    let bad = [
        "777\n".to_owned(),
        "{\"v\": 777\n".to_owned(),
        event("a", "01", "777777777"),
        event("a", "01", "\"777 or so\""),
        event("a", "01", "\"\\ufffd777\""),
        event("a", "01", "[777]"),
        event("a", "777", "1"),
        event("a", "01", "1, \"screen\": \"777\""),
        line("a", "01", "1, \"age\": 777"),
        event("b", "01", "1"),
        event("c", "01", "1"),
    ];
    let good = [event("a", "02", "777.777, \"total\": 1000"), event("a", "09", "777, \"total\": 1777")];
    let ran = site.feed(&(bad.concat() + &good.concat()), &["--streams", "streams.csv"]);
    assert!(ran.stdout.starts_with("lines: 13 read, 11 refused\n"), "{ran:#?}");
    assert!(ran.stderr.contains("1 gap in the register's") && !ran.stderr.contains("777"), "{}", ran.stderr);

    site.folder.write("streams.csv", "a,777,bills\n");
    let ran = site.feed("", &["--streams", "streams.csv"]);
    ran.assert_refused("there is no column \"id\"");
    assert!(!ran.stderr.contains("777"), "{}", ran.stderr);
}

#[test]
fn text_is_read_as_a_number_only_where_that_is_safe() {
    let site = Site::running(&summing(""));
    let lines = [("99", "1 MWh"), ("01", "2 kWh"), ("02", "4 MWh"), ("03", "8,125"), ("04", "16,25")];
    let ran = site.feed(&lines.map(|(day, value)| line("a", day, format!("{value:?}"))).concat(), &[]);
    ran.assert_refused("the values are in \"kWh\"");
    ran.assert_refused("line 3, column \"v\": the values have mixed units");
    ran.assert_refused("line 4, column \"v\": the value may have decimals or thousands");
    assert_eq!(site.sums(), "1,2 4,16");
}

#[test]
#[cfg(target_os = "linux")]
fn a_line_without_end_is_not_kept_in_memory() {
    let site = Site::running(&summing(""));
    let (mut agent, mebibyte) = (site.run_agent(site.agent_command(&[])), "x".repeat(1 << 20));
    for _ in 0..256 {
        agent.write(&mebibyte);
    }
    agent.write(&format!("\n{}", line("a", "01", 1)));
    agent.wait_for("1 row accepted", 1);
    let status = std::fs::read_to_string(format!("/proc/{}/status", agent.process.0.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    assert!(peak.parse::<u64>().unwrap() < 128 << 10, "{peak} kB");
    assert_eq!(agent.stop(), "lines: 2 read, 1 refused\nrows: 1 accepted\n");
}
