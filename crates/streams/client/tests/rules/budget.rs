//! dp mode: the budget.

use std::collections::HashMap;
use std::sync::Mutex;

use rand::RngExt;
use veilsum_common::{Error, Reason, Route, Transport};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, Encode};
use veilsum_device::gateway::{Readings, Report};
use veilsum_protocol::{
    Amendments, Append, Batch, Charge, Commitments, Entry, Inquiry, Outcome, Price, Proposal, Reply, ShareOrder,
    Statement, Tag, Terms, TwoPartyMessage, routes,
};
use veilsum_store::Memory;

use crate::common::{Servers, ToHelper};
use crate::rules::site::{Site, TASK, TODAY, Way};

/// Periods are rounds 0 to 9, 10 to 19, and so on.
fn site(more: &str, seed: u64) -> Site {
    let site = Site::of_task(&format!("{TASK}[privacy]\nmode = 'dp'\nepsilon = 1\nperiod = '10d'\n{more}"), seed);
    site.upload("a", &[(1, 10), (11, 20)]);
    site
}

fn sum(site: &Site, first: i64, end: i64, epsilon: &str) -> Inquiry {
    Inquiry::from(format!("SELECT SUM(v) FROM readings WHERE {}", site.during(first, end)))
        .with_epsilon(epsilon.parse().ok())
}

/// In each period that has been charged.
fn left(site: &Site) -> String {
    let table = site.servers.analyst().budget(site).unwrap();
    table.rows().iter().rev().skip(1).rev().map(|row| table.text(&row[3])).collect::<Vec<_>>().join(" ")
}

#[test]
fn epsilon_is_charged_to_each_period_touched_until_one_is_empty() {
    let site = site("", 0);
    assert_eq!(left(&site), "");
    site.ask(sum(&site, 9, 21, "0.7")).unwrap();
    site.ask(sum(&site, 10, 20, "0.1")).unwrap();
    assert_eq!(left(&site), "0.3 0.2 0.3");
    assert_eq!(site.ask(sum(&site, 0, 50, "0.200000001")), Err(Reason::Overspent));
    assert_eq!(left(&site), "0.3 0.2 0.3");
    assert_eq!(site.upload("a", &[(2, 5), (40, 5)]), [2, 0, 0, 0, 0], "a refused query seals nothing");

    let apart = format!("SELECT COUNT(*) FROM readings WHERE {} OR {}", site.during(15, 16), site.during(45, 46));
    site.ask(Inquiry::from(apart).with_epsilon("0.2".parse().ok())).unwrap();
    assert_eq!(left(&site), "0.3 0 0.3 0.8");
}

#[test]
fn with_delta_costs_add_up_as_rho() {
    let site = site("delta = 1e-6", 0);
    // ρ(1) / ρ(0.25) = 13.5
    let answered =
        (1..=20).take_while(|number| site.ask(sum(&site, number % 5, 5 + number / 5, "0.25")).is_ok()).count();
    assert_eq!(answered, 13);
    let left = left(&site);
    assert!(left.starts_with("0.1"), "{left}");
    site.ask(sum(&site, 9, 10, &left)).unwrap();
    assert_eq!(site.ask(sum(&site, 8, 10, "0.001")), Err(Reason::Overspent));
}

#[test]
fn a_repeated_question_is_free_and_gets_the_same_noise() {
    let mut site = site("", 0);
    let backups = site.servers.disks.each_ref().map(Memory::duplicate);
    let first = site.ask(sum(&site, 0, 20, "0.5")).unwrap();
    assert_ne!(site.ask(sum(&site, 0, 19, "0.5")).unwrap(), first);
    site.upload("b", &[(25, 7)]);
    let spelt = |select: &str| {
        Inquiry::from(format!("SELECT {select} FROM readings WHERE {}", site.during(30, 40)))
            .with_epsilon("1".parse().ok())
    };
    for select in ["SUM(v), COUNT(*)", "COUNT(v), SUM(2 * v)", "AVG(v)"] {
        site.ask(spelt(select)).unwrap();
    }

    let respelt = format!("select sum(v) as total from readings where {} and true order by 1", site.during(0, 20));
    let check = |site: &Site| {
        assert_eq!(site.ask(Inquiry::from(&respelt).with_epsilon("0.50".parse().ok())).unwrap(), first);
        assert_eq!(left(site), "0 0 0");
        assert_eq!(site.ask(sum(site, 0, 20, "0.4")), Err(Reason::Overspent));
    };
    check(&site);
    for (role, backup) in Role::BOTH.into_iter().zip(backups) {
        site.servers.disks[role.index()].cut_power();
        site.servers.restart(role);
        check(&site);
        site.servers.disks[role.index()] = backup;
        site.servers.restart(role);
        site.servers.level().or_else(|_| site.servers.level()).unwrap();
        check(&site);
        site.servers.replica(role).checkpoint(site.servers.clock(role)).unwrap();
        site.servers.restart(role);
        check(&site);
    }
}

#[test]
fn explain_shows_the_cost_and_the_error_and_spends_nothing() {
    let site = site("", 0);
    let explain = || {
        let inquiry = sum(&site, 0, 20, "0.25");
        site.ask(Inquiry::from(format!("EXPLAIN {}", inquiry.sql)).with_epsilon(inquiry.epsilon)).unwrap()
    };
    let before = explain();
    // 4.113 scales of 10 × 999 / 0.25.
    for expected in ["periods,2,", "budget left,1,", "0.75 after this query", "error of \"SUM(v)\",164356,"] {
        assert!(before.contains(expected), "{expected}: {before}");
    }
    assert_eq!(left(&site), "");
    let answer: Vec<i64> =
        site.ask(sum(&site, 0, 20, "0.25")).unwrap().split(',').map(|cell| cell.parse().unwrap()).collect();
    assert_eq!([answer[0] - answer[1], answer[2] - answer[0]], [164_356; 2]);
    assert!(explain().contains("asked before"));
}

fn charge_in(route: Route, body: &[u8]) -> Option<Charge> {
    let batch = Batch::decode(&Proposal::decode(body).ok().filter(|_| route == routes::PEER_LOG)?.record.batch).ok()?;
    Charge::decode(&batch.entries.first()?.statement).ok()
}

#[test]
fn a_query_that_fails_before_a_share_leaves_costs_nothing() {
    fn fill(disk: &Memory, is_full: bool) -> Result<(), Error> {
        disk.set_full(is_full);
        Ok(())
    }
    type Fault = fn(&Servers, Route, &[u8]) -> Result<(), Error>;
    let faults: [Fault; 4] = [
        |_, route, _| if route == routes::PEER_SHARES { Err(Reason::TryAgain.into()) } else { Ok(()) },
        |_, route, body| charge_in(route, body).map_or(Ok(()), |_| Err(Reason::TryAgain.into())),
        |servers, route, _| fill(&servers.disks[0], route == routes::PEER_SHARES),
        |servers, route, body| fill(&servers.disks[1], charge_in(route, body).is_some()),
    ];
    for fault in faults {
        let site = site("", 0);
        let servers = &site.servers;
        let failing = Way(|route: Route, body: &[u8]| {
            assert_ne!(route, routes::PEER_TURNS);
            fault(servers, route, body).and_then(|()| ToHelper(servers).call(route, body))
        });
        assert!(site.ask_through(&failing, sum(&site, 0, 10, "1")).unwrap_err().is_temporary());
        for disk in &servers.disks {
            disk.set_full(false);
        }
        servers.level().unwrap();
        assert_eq!(left(&site), "");
        site.ask(sum(&site, 0, 9, "1")).unwrap();
    }
}

/// Puts an entry to the helper as a leader would, and returns the verdict of its own checks.
fn append(servers: &Servers, entry: Entry) -> Outcome {
    let after = servers.helper.replica().status().unwrap().head;
    let batch = Batch { task: servers.task.digest(), entries: vec![entry] }.encode();
    let record = Append { after, batch, mac: Tag([0; 16]), verdicts: None };
    let reply = servers.deliver(routes::PEER_LOG, &Proposal { record, checks: Vec::new() }.encode());
    let Reply::Judged(verdicts) = Reply::decode(&reply.unwrap()).unwrap() else { panic!("it was not judged") };
    verdicts.outcomes[0]
}

#[test]
fn a_leader_cannot_have_one_payments_noise_added_to_the_data_of_an_earlier_question() {
    let site = site("", 0);
    let (servers, order, charge) = (&site.servers, Mutex::new(None), Mutex::new(None));
    let withholding = Way(|route: Route, body: &[u8]| match route {
        routes::PEER_SHARES => {
            *order.lock().unwrap() = ShareOrder::decode(body).ok();
            Err(Reason::TryAgain.into())
        }
        _ => servers.deliver(route, body),
    });
    site.ask_through(&withholding, sum(&site, 0, 9, "0.5")).unwrap_err();
    site.upload("b", &[(2, 7)]);
    let stopping = Way(|route: Route, body: &[u8]| {
        charge_in(route, body).into_iter().for_each(|own| *charge.lock().unwrap() = Some(own));
        if route == routes::PEER_TURNS { Err(Reason::TryAgain.into()) } else { servers.deliver(route, body) }
    });
    site.ask_through(&stopping, sum(&site, 0, 9, "0.5")).unwrap_err();

    let repeats = Some(charge.into_inner().unwrap().unwrap().data);
    let refusal =
        servers.deliver(routes::PEER_SHARES, &ShareOrder { repeats, ..order.into_inner().unwrap().unwrap() }.encode());
    assert!(refusal.unwrap_err().cause().contains("the data changed"));
}

#[test]
fn the_helper_holds_to_the_budget_when_the_leader_ignores_it() {
    let site = site("", 0);
    let servers = &site.servers;
    // The signed questions and their charges, from tries that stop short of paying.
    let turns = Mutex::new(Vec::new());
    let [first, second] = [10, 9].map(|end| {
        let (request, charge) = (Mutex::new(Vec::new()), Mutex::new(None));
        let stopping = Way(|route: Route, body: &[u8]| {
            if route == routes::PEER_CHECKS {
                *request.lock().unwrap() = body.to_vec();
            }
            *charge.lock().unwrap() = charge_in(route, body);
            let reply =
                charge_in(route, body).map_or_else(|| servers.deliver(route, body), |_| Err(Reason::TryAgain.into()));
            turns.lock().unwrap().extend(reply.clone().ok().filter(|_| route == routes::PEER_SHARES));
            reply
        });
        site.ask_through(&stopping, sum(&site, 0, end, "0.6")).unwrap_err();
        (request.into_inner().unwrap(), charge.into_inner().unwrap().unwrap())
    });
    let order = |(request, _): &(Vec<u8>, Charge), position: u64| {
        servers
            .deliver(
                routes::PEER_SHARES,
                &ShareOrder { position, request: request.clone(), repeats: None, is_long: true }.encode(),
            )
            .map_err(|refusal| refusal.reason())
    };
    let share = |turn: &[u8]| {
        servers.deliver(routes::PEER_TURNS, turn).ok().and_then(|turn| TwoPartyMessage::decode(&turn).unwrap().envelope)
    };
    let position = servers.helper.replica().status().unwrap().head.position;

    assert_eq!(order(&second, position - 1), Err(Reason::TryAgain), "the leader cannot choose what seeds the noise");
    assert_eq!(share(&order(&second, position).unwrap()), None, "unpaid");
    let turn = order(&second, position).unwrap();
    let cheap = Charge { price: Price { cost: 1, ..second.1.price.clone() }, ..second.1.clone() };
    let elsewhere = Charge { price: Price { periods: (7..8).into(), ..second.1.price.clone() }, ..second.1.clone() };
    for wrong in [cheap, elsewhere, Charge { data: [0; 32], ..second.1.clone() }] {
        assert_eq!(append(servers, Entry::new(wrong.encode())), Outcome::Refused(Reason::TryAgain));
    }
    assert_eq!(append(servers, Entry::new(second.1.encode())), Outcome::Accepted);
    // The helper holds both answers, and the budget has room for one.
    append(servers, Entry::new(first.1.encode()));
    assert_eq!(share(&turns.lock().unwrap()[0]), None);
    assert!(share(&turn).is_some());

    assert_eq!(servers.deliver(routes::PEER_CHECKS, &first.0).unwrap_err().reason(), Reason::Overspent);
    assert_eq!(order(&first, position - 1), Err(Reason::TryAgain));
}

#[test]
fn through_lost_messages_and_power_cuts_every_answer_is_paid_for_once() {
    let (mut answered, mut charged_in_vain) = (0, 0);
    for seed in 0..40 {
        let mut site = site("", seed);
        let (mut rng, mut answers) = (site.servers.rng(), HashMap::new());
        site.servers.network.lock().unwrap().faults = 0.05;
        for _ in 0..25 {
            let end = rng.random_range(1..=7);
            match site.ask(sum(&site, 0, end, "0.25")) {
                Ok(answer) => {
                    assert_eq!(*answers.entry(end).or_insert(answer.clone()), answer, "fresh noise, seed {seed}")
                }
                Err(reason) => {
                    assert!(matches!(reason, Reason::TryAgain | Reason::Overspent), "{reason:?}, seed {seed}")
                }
            }
            let delayed = site.servers.network.lock().unwrap().delayed.pop();
            if let Some((route, body)) = delayed {
                drop(site.servers.deliver(route, &body));
            }
            if let Some(&role) = Role::BOTH.get(rng.random_range(0..8)) {
                site.servers.disks[role.index()].cut_power();
                site.servers.restart(role);
            }
        }
        site.servers.network.lock().unwrap().faults = 0.0;
        site.servers.level().unwrap();
        (answered, charged_in_vain) = (answered + answers.len(), charged_in_vain + 4 - answers.len());
        // Whatever was charged and lost on its way can still be had.
        let all: HashMap<i64, String> =
            (1..=7).filter_map(|end| Some((end, site.ask(sum(&site, 0, end, "0.25")).ok()?))).collect();
        assert!(all.len() == 4 && answers.iter().all(|(end, answer)| all.get(end) == Some(answer)), "seed {seed}");
        assert_eq!(left(&site), "0");
    }
    assert!(answered > 100 && charged_in_vain > 0, "{answered} {charged_in_vain}");
}

#[test]
fn a_stream_enrols_again_only_where_a_period_starts() {
    let site = site("", 0);
    let record = |from: i64| {
        let values = [vec![(25, 1)]];
        let readings = [Readings::new("a", &[1], &values).or_re_enrol_from(Some(from))];
        site.gateway.borrow_mut().record(&readings, TODAY, &mut site.servers.rng(), &mut Report::default())
    };
    assert!(record(15).unwrap_err().to_string().contains("use 2000-01-13T00:00:00+00:00 or 2000-01-23"));
    record(20).unwrap();
    assert_eq!(site.upload_as("a", 1, None, &[(26, 1)]).accepted, 2);

    // Each server checks it too, before it looks at anything else.
    let terms = Terms { id: [9; 16], stream: "a".into(), from: 35, replaces: Some([8; 16]) };
    let entry = Entry::new(Statement::Admission { terms, envelopes: Default::default(), version: 0 }.encode());
    let batch = Batch { task: site.servers.task.digest(), entries: vec![entry.clone()] }.encode();
    assert_eq!([site.post(&batch).unwrap()[0], append(&site.servers, entry)], [Outcome::Refused(Reason::MidPeriod); 2]);
}

#[test]
fn a_leader_cannot_recover_from_a_restore_without_the_amendment_that_set_the_cap() {
    let mut site = site("", 0);
    let backups = site.backups();
    site.servers.amend(&format!("{TASK}[privacy]\nmode = 'dp'\nepsilon = 1\nperiod = '10d'\nlifetime = 1"), 20);
    let Amendments(amendments) = Amendments::decode(&site.call(routes::AMENDMENTS, &[]).unwrap()).unwrap();
    site.restore_servers(&backups);
    let recovery = Entry::new(Commitments { amendments, ..Commitments::default() }.encode());
    assert_eq!(append(&site.servers, recovery), Outcome::Refused(Reason::TryAgain));
}
