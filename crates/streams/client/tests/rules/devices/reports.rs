use veilsum_common::time::{DAY, HOUR, MINUTE};
use veilsum_common::{Reason, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_device::reporter::{Fault, Options, Reporter, Step};
use veilsum_protocol::{Briefing, Timetable, routes};
use veilsum_task::Task;

use super::{Host, TASK, TOTAL, site, uploads};
use crate::rules::site::{TODAY, Way};

#[test]
fn the_times_and_sizes_of_requests_do_not_depend_on_the_readings() {
    let dimension =
        "dimensions.screen.values = ['home', 'help']\nmeasures.load = { range = [1, 9], combine = 'mean' }\n";
    for (task, reading) in
        [(TASK.into(), &[("v", "5")][..]), (format!("{TASK}{dimension}"), &[("load", "4"), ("screen", "help")])]
    {
        let [busy, idle] = [true, false].map(|is_busy| {
            let site = site(&task);
            let mut host = Host::enrolled(&site, "a");
            for step in 0..24 * 4 * 3 {
                site.servers.pass(15 * MINUTE);
                if is_busy && step % 7 == 0 {
                    host.try_record(&site, reading, None).unwrap();
                }
                host.run(&site);
            }
            host.traffic
        });
        assert_eq!((busy.len(), &busy), (2 + 2 * 3, &idle));
    }
}

#[test]
fn a_device_sleeps_until_just_after_the_rounds_end_and_backs_off_while_it_fails() {
    let site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    let wake = host.run(&site).unwrap();
    assert!((0..15 * MINUTE).contains(&(wake - site.time_of(TODAY + 1))));
    site.servers.pass(wake - site.now());

    let (down, mut pauses) = (Way(|_, _: &[u8]| Err(Reason::TryAgain.into())), Vec::new());
    for _ in 0..14 {
        pauses.push(host.run_through(&site, &down).unwrap() - site.now());
        site.servers.pass(pauses[pauses.len() - 1]);
    }
    assert!(pauses.is_sorted() && pauses[0] < MINUTE && (HOUR..2 * HOUR).contains(&pauses[13]), "{pauses:?}");
    assert_eq!(host.run(&site), Some(wake + DAY));
}

#[test]
fn nothing_is_sent_until_the_state_is_stored() {
    let site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    site.servers.pass(DAY);
    // The check-in's nonce is stored, and it is sent.
    assert_eq!([host.step(&site, &site), host.step(&site, &site)], [None, None]);
    let rng = &mut site.servers.rng();
    assert!((0..3).all(|_| matches!(host.device.poll(site.now(), rng), Step::Store(_))));
    // The bytes that were handed out lack this reading.
    host.device.record(&[("v", "4")], Some(site.time_of(TODAY)), site.now()).unwrap();
    host.device.stored();
    assert!(matches!(host.device.poll(site.now(), rng), Step::Store(_)));
    host.run(&site);
    assert_eq!(site.settled(TOTAL), "4,1");
}

#[test]
fn readings_combine_as_rows_of_a_file_do() {
    let measures = ["sum", "mean", "last", "min", "max", "count"]
        .map(|rule| format!("measures.m_{rule} = {{ range = [-99, 99], decimals = 1, combine = '{rule}' }}\n"));
    let site = site(&format!("{TASK}{}measures.one.range = [0, 9]\n", measures.concat()));
    let mut host = Host::enrolled(&site, "a");
    for (minute, value) in [(2, "0.04"), (3, "-2.26"), (1, "1e1"), (0, ".04")] {
        let reading = ["m_sum", "M_MEAN", "m_last", "m_min", "m_max"].map(|name| (name, value));
        host.try_record(&site, &reading, Some(site.time_of(TODAY) + minute * MINUTE)).unwrap();
    }
    let recorded = host.try_record(&site, &[("one", "9.7"), ("v", "")], None).unwrap();
    assert!(recorded.is_rounded && recorded.is_clamped && !recorded.is_left_out);
    let counts = host.device.status().counts;
    assert_eq!((counts.recorded, counts.rounded, counts.clamped), (5, 4, 1));
    host.next_day(&site);
    host.next_day(&site);
    let sums =
        "SUM(m_sum), SUM(m_mean), SUM(m_last), SUM(m_min), SUM(m_max), SUM(m_count), SUM(one), COUNT(one), COUNT(v)";
    assert_eq!(site.settled(&format!("SELECT {sums} FROM readings")), "7.8,2.0,-2.3,-2.3,10.0,5.0,9,1,2");
}

#[test]
fn a_refused_reading_is_named_and_changes_nothing() {
    let more = "measures.one.range = [0, 9]\nmeasures.dial = { range = [0, 9], cumulative = true }\n";
    let site = site(&format!("{TASK}{more}"));
    let mut options = Options::default();
    options.capacity = 2;
    let mut host = Host::new(&site, options);
    assert_eq!(host.try_record(&site, &[("v", "1")], None).unwrap_err().fault, Fault::NotEnrolled);
    let rng = &mut site.servers.rng();
    let mut enrol =
        |attributes, consent, since| host.device.enrol(attributes, consent, since, site.now(), rng).unwrap_err().fault;
    assert_eq!(enrol(&[("kind", "z")], "", None), Fault::UnknownCategory);
    assert_eq!(enrol(&[("kinds", "x")], "", None), Fault::UnknownName);
    assert_eq!(enrol(&[], "study", None), Fault::BadConsent);
    assert_eq!(enrol(&[], "", Some(0)), Fault::TooOld);

    let mut host = Host::begun(&site, options, &[(" Kind", "X ")], "").vouched(&site, "a");
    host.try_record(&site, &[("v", "1"), ("one", "2")], None).unwrap();
    host.try_record(&site, &[("one", "2.0")], None).unwrap();
    for (reading, time, fault, field) in [
        (&[("v", "1"), ("w", "1")][..], None, Fault::UnknownName, Some(1)),
        (&[("v", "1"), ("V", "1")], None, Fault::UnknownName, Some(1)),
        (&[("", "1")], None, Fault::UnknownName, Some(0)),
        (&[("v", "NaN")], None, Fault::NotANumber, Some(0)),
        (&[("v", "1,5")], None, Fault::NotANumber, Some(0)),
        (&[("v", "")], None, Fault::NoValue, None),
        (&[("v", "1"), ("one", "3")], None, Fault::SecondValue, Some(1)),
        (&[("dial", "3")], None, Fault::Register, Some(0)),
        (&[("v", "1")], Some(site.now() + HOUR), Fault::Future, None),
        (&[("v", "1")], Some(i64::MIN), Fault::TooOld, None),
    ] {
        let error = host.try_record(&site, reading, time).unwrap_err();
        assert_eq!((error.fault, error.field), (fault, field), "{reading:?}");
    }
    site.servers.pass(DAY);
    assert_eq!(host.try_record(&site, &[("v", "1")], None).unwrap_err().fault, Fault::Full);
    assert_eq!(host.flush(&site), None);
    assert_eq!(site.settled("SELECT kind, SUM(v), SUM(one) FROM readings GROUP BY 1"), "x,1,2");
}

#[test]
fn without_a_schedule_only_rounds_with_readings_are_sent() {
    let site = site(TASK);
    let mut options = Options::default();
    options.is_scheduled = false;
    let mut host = Host::begun(&site, options, &[], "").vouched(&site, "a");
    assert_eq!(host.run(&site), None);
    for day in 0..6 {
        if day % 3 == 1 {
            host.record(&site, day);
        }
        host.next_day(&site);
    }
    assert_eq!((host.traffic.len(), site.settled(TOTAL)), (2 + 2 * 2, "5,2".into()));
}

#[test]
fn a_late_reading_is_a_revision_while_its_round_is_kept() {
    let site = site(TASK);
    let mut options = Options::default();
    (options.kept_rounds, options.rounds_per_upload) = (3, 2);
    let mut host = Host::new(&site, options);
    host.device.enrol(&[], "", Some(site.time_of(TODAY - 5)), site.now(), &mut site.servers.rng()).unwrap();
    // Enrolling sends no round, so that history can be recorded first.
    let mut host = host.vouched(&site, "a");
    host.record_in(&site, TODAY - 2, 1);
    assert_eq!((host.flush(&site), host.traffic.len()), (None, 2 + 1 + 3));
    assert_eq!(host.try_record(&site, &[("v", "1")], Some(site.time_of(TODAY - 4))).unwrap_err().fault, Fault::TooOld);
    let mut last = 0;
    for _ in 0..2 {
        host.record_in(&site, TODAY - 2, 10);
        host.record_in(&site, TODAY - 2, 100);
        assert_eq!((host.device.status().waiting, host.flush(&site), host.device.status().waiting), (1, None, 0));
        let generation = uploads(&site.last_sent())[0].runs[0].generation;
        assert!(generation > std::mem::replace(&mut last, generation));
    }
    assert_eq!(site.settled(TOTAL), "221,5");
}

#[test]
fn a_round_is_sent_only_once_both_clocks_have_ended_it() {
    let mut site = site(TASK);
    let mut host = Host::enrolled(&site, "a");
    host.skew = DAY;
    let wake = host.run(&site).unwrap();
    assert!(wake > host.now(&site) && uploads(&site.last_sent()).is_empty());
    host.skew = 0;
    site.servers.operate(Role::Leader, |operator| operator.skew = 3 * DAY);
    site.servers.operate(Role::Helper, |operator| operator.skew = 3 * DAY);
    site.servers.pass(2 * HOUR);
    host.next_day(&site);
    assert_eq!(uploads(&site.last_sent())[0].runs[0].rounds(), TODAY..TODAY + 1);
    // A clock that is put back does not reopen that round.
    host.skew = -DAY;
    host.record(&site, 2);
    host.skew = 0;
    host.next_day(&site);
    let run = &uploads(&site.last_sent())[0].runs[0];
    assert_eq!((run.first, run.generation, site.settled(TOTAL)), (TODAY + 1, 0, "2,2".into()));
}

#[test]
fn the_leader_alone_cannot_change_the_timetable() {
    let site = site(&format!("timezone = 'Europe/London'\n{TASK}"));
    let mut host = Host::enrolled(&site, "a");
    site.servers.pass(400 * DAY);
    let lying = Way(|route, body: &[u8]| {
        let mut briefing = Briefing::decode(&site.call(route, body)?).unwrap();
        let notice = briefing.timetable.as_mut().unwrap();
        let mut timetable = Timetable::decode(&notice.bytes).unwrap();
        timetable.rounds.start += HOUR;
        notice.bytes = timetable.encode();
        notice.signatures[0] = site.servers.leaders_signature(&notice.bytes);
        Ok(briefing.encode())
    });
    host.run_through(&site, &lying);
    assert_eq!((host.device.status().refusal, host.flush(&site)), (Some(Reason::Tampered), None));
    let current = Way(|route, body: &[u8]| {
        let reply = site.call(route, body)?;
        assert!(route != routes::CHECK_INS || Briefing::decode(&reply).unwrap().timetable.is_none());
        Ok(reply)
    });
    site.servers.pass(DAY);
    host.run_through(&site, &current);
    assert_eq!(site.settled(TOTAL), "0,401");
}

#[test]
fn a_timetable_agrees_with_the_calendar() {
    let now = 1_790_000_000_000_000;
    for zone in ["UTC", "Europe/London", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca"] {
        for (step, period) in [("30m", "1d"), ("2h", "1w"), ("1d", "1mo"), ("1w", "1mo"), ("1mo", "3mo")] {
            let privacy = format!("privacy = {{ mode = 'dp', epsilon = 1, period = '{period}' }}");
            let task = Task::parse(&format!("timezone = '{zone}'\n{privacy}\n{}", TASK.replace("1d", step))).unwrap();
            let (table, calendar) = (task.timetable(now), task.calendar());
            for time in (-1000..2500).map(|day| now + day * DAY + day * 37 % 24 * HOUR) {
                let round = calendar.round_of(time);
                assert_eq!((table.rounds.at(time), table.rounds.start_of(round)), (round, calendar.start(round)));
                if (now..now + 1000 * DAY).contains(&time) {
                    let period = task.budget().map(|budget| budget.rounds_of(budget.period_of(round))).unwrap();
                    assert_eq!(table.next_edge(round), if period.start == round { round } else { period.end });
                }
            }
        }
    }
}

#[test]
fn damaged_or_foreign_bytes_are_refused() {
    let (site, other) = (site(TASK), site(&TASK.replace("999", "99")));
    let host = Host::enrolled(&site, "a");
    let (profile, state) = (&host.profile, host.disk.as_ref().unwrap());
    let fault =
        |profile: &[u8], state: &[u8]| Reporter::open(profile, Some(state), Options::default()).unwrap_err().fault;
    let flipped = |bytes: &[u8], place: usize| [&bytes[..place], &[bytes[place] ^ 4], &bytes[place + 1..]].concat();
    assert!((2..profile.len()).all(|place| fault(&flipped(profile, place), state) == Fault::BadProfile));
    assert!((2..state.len()).all(|place| fault(profile, &flipped(state, place)) == Fault::Damaged));
    assert!((0..state.len()).all(|len| fault(profile, &state[..len]) == Fault::Damaged));
    assert_eq!(fault(profile, &flipped(state, 1)), Fault::NewerFormat);
    assert_eq!(fault(&other.profile(), state), Fault::OtherDeployment);
}
