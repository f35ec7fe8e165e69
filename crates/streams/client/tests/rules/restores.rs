//! A gateway, or both servers, put back from copies.

use std::collections::HashMap;

use veilsum_common::Reason;
use veilsum_core::Role;
use veilsum_core::codec::Decode;
use veilsum_device::gateway::{Fault, Readings, Report};
use veilsum_protocol::{Batch, Inquiry, Statement};
use veilsum_store::Memory;

use crate::common::SECOND_GATEWAY;
use crate::rules::site::{Site, TASK, TODAY, cells};

impl Site {
    pub(crate) fn restore_gateway(&mut self, copy: &Memory) {
        self.disk = copy.duplicate();
        self.gateway.replace(self.servers.gateway(&self.disk));
    }

    pub(crate) fn backups(&self) -> [Memory; 2] {
        self.servers.disks.each_ref().map(Memory::duplicate)
    }

    pub(crate) fn restore_servers(&mut self, backups: &[Memory; 2]) {
        self.servers.disks = backups.each_ref().map(Memory::duplicate);
        for role in Role::BOTH {
            self.servers.restart(role);
        }
    }

    /// Uploads as the command does.
    fn catch_up_and_upload(&self, stream: &str, kind: u64, values: &[(i64, i64)]) -> Report {
        self.gateway.borrow_mut().catch_up(self, &mut self.servers.rng(), &mut Report::default()).unwrap();
        if self.gateway.borrow().owes_refill() {
            self.upload(stream, &[]);
        }
        self.upload_as(stream, kind, None, values)
    }

    #[track_caller]
    pub(crate) fn assert_no_mask_was_reused(&self) {
        let mut seen = HashMap::new();
        for entry in self.sent.borrow().iter().flat_map(|batch| Batch::decode(batch).unwrap().entries) {
            let Statement::Upload(upload) = Statement::decode(&entry.statement).unwrap() else { continue };
            for run in &upload.runs {
                for (round, word) in run.rounds().zip(&run.ciphertexts) {
                    let mask = (upload.enrolment, run.measure, round, run.generation);
                    assert_eq!(*seen.entry(mask).or_insert(*word), *word, "{round}");
                }
            }
        }
    }
}

#[test]
fn a_restored_gateway_sends_only_what_the_servers_lack() {
    let mut site = Site::new("");
    site.upload("a", &[(1, 1)]);
    let copy = site.disk.duplicate();
    site.upload("a", &[(2, 2), (4, 4)]);
    site.restore_gateway(&copy);
    let cumulative = [(1, 1), (2, 2), (3, 8), (4, 500), (5, 16)];
    assert_eq!(site.upload("a", &cumulative), [2, 2, 0, 0, 1]);
    assert_eq!(site.upload_as("a", 0, None, &cumulative).rows(Fault::Changed), 1);
    assert_eq!(site.upload("a", &[(4, 4)]), [0, 1, 0, 0, 0]);
    assert_eq!(site.sum(0, 9).unwrap(), "31");
    site.assert_no_mask_was_reused();
}

#[test]
fn a_restored_gateway_sends_nothing_for_rounds_that_were_dropped_or_only_received() {
    let mut site = Site::new("");
    site.upload("a", &[(1, 1)]);
    let copy = site.disk.duplicate();
    site.upload("a", &[(8, 500)]);
    site.gateway.borrow_mut().withdraw("a", 8).unwrap();
    site.set_helper_down(true);
    site.upload("a", &[(3, 2), (4, 4)]);
    site.restore_gateway(&copy);
    let report = site.upload_as("a", 0, None, &[(3, 2), (4, 501), (5, 8), (8, 501)]);
    assert_eq!(report.waiting + report.withdrawn, 4);
    site.set_helper_down(false);
    site.servers.level().unwrap();
    assert_eq!(site.upload_as("a", 0, None, &[]).rows(Fault::Changed), 1);
    assert_eq!(site.sum(0, 9).unwrap(), "15");
    site.assert_no_mask_was_reused();
}

#[test]
fn a_restored_gateway_takes_up_the_enrolments_that_it_has_forgotten() {
    let mut site = Site::new("");
    site.upload("a", &[(1, 1)]);
    let copy = site.disk.duplicate();
    site.upload_as("a", 1, Some(3), &[(3, 2)]);
    site.upload("b", &[(2, 4)]);
    site.upload("c", &[(2, 500)]);
    site.restore_gateway(&copy);

    let report = site.catch_up_and_upload("a", 1, &[(1, 1), (3, 2), (4, 8)]);
    assert_eq!([report.accepted, report.repeated, report.refused()], [1, 2, 0]);
    assert_eq!(site.upload_as("b", 1, None, &[(5, 500)]).rows(Fault::OtherAttributes), 1);
    assert_eq!(site.upload("b", &[(1, 16), (2, 4), (3, 32)]), [2, 1, 0, 0, 0]);
    site.gateway.borrow_mut().recall(&site, "c").unwrap();
    site.gateway.borrow_mut().withdraw("c", 0).unwrap();
    site.upload("b", &[]);
    assert_eq!(site.ask("SELECT kind, SUM(v) FROM readings GROUP BY kind").unwrap(), "0,53,1,10");
    site.assert_no_mask_was_reused();
}

#[test]
fn a_restored_gateway_takes_readings_that_it_has_forgotten_into_a_back_dated_enrolment() {
    for has_archive in [false, true] {
        let mut site = Site::new("");
        site.servers.add_archive(Role::Leader);
        site.upload("a", &[(1, 1)]);
        let copy = site.disk.duplicate();
        site.upload("a", &[(5, 2)]);
        has_archive.then(|| crate::rules::archive::archive(&site).unwrap());
        site.restore_gateway(&copy);
        // The leader does not read its archive for a gateway, so the user has to give those readings again.
        if has_archive {
            assert_eq!(site.upload_as("a", 1, Some(4), &[(6, 4)]).rows(Fault::UnrecalledReadings), 1);
            site.revise("a", &[(5, 2)]);
        }
        assert_eq!(site.upload_as("a", 1, Some(4), &[(6, 4)]).accepted, 2);
        assert_eq!(site.ask("SELECT kind, SUM(v) FROM readings GROUP BY kind").unwrap(), "0,1,1,6");
    }
}

#[test]
fn restored_servers_answer_nothing_until_they_are_refilled_and_then_as_before() {
    let mut site = Site::new("");
    site.upload("a", &[(1, 1)]);
    let backups = site.backups();
    site.upload("a", &[(2, 2), (5, 4)]);
    site.upload("b", &[(2, 8), (5, 500), (7, 500)]);
    // The first withdrawal comes between two seals, so it spares one round and drops another.
    assert_eq!(site.sum(0, 3).unwrap(), "11");
    site.gateway.borrow_mut().withdraw("b", 0).unwrap();
    site.send(Readings::new("b", &[1], &[vec![(8, 16)]]).or_re_enrol_from(Some(8)).rejoining(true));
    assert_eq!(site.sum(0, 9).unwrap(), "31");

    site.restore_servers(&backups);
    assert_eq!(site.sum(0, 9), Err(Reason::Refilling));
    let report = site.catch_up_and_upload("a", 0, &[(1, 1), (2, 2), (5, 4), (8, 500), (9, 32)]);
    assert_eq!([report.accepted, report.repeated, report.held, report.refused()], [1, 3, 1, 0]);
    for _ in 0..2 {
        assert_eq!([site.sum(0, 3).unwrap(), site.sum(0, 9).unwrap(), site.sum(0, 10).unwrap()], ["11", "31", "63"]);
        for role in Role::BOTH {
            site.servers.replica(role).checkpoint(0).unwrap();
        }
        for role in Role::BOTH {
            site.servers.restart(role);
        }
    }
}

#[test]
fn a_refill_from_a_gateway_that_was_restored_too_does_not_pass_for_whole() {
    let mut site = Site::new("");
    site.upload("a", &[(1, 1)]);
    let (backups, copy) = (site.backups(), site.disk.duplicate());
    site.upload("a", &[(2, 2)]);
    assert_eq!(site.sum(0, 9).unwrap(), "3");
    site.restore_servers(&backups);
    site.restore_gateway(&copy);
    site.upload("a", &[]);
    assert_eq!(site.sum(0, 9), Err(Reason::Refilling));
    site.servers.leader.resume(&crate::common::ToHelper(&site.servers)).unwrap();
    assert_eq!(site.sum(0, 9), Err(Reason::Unadmitted));
    site.servers.admit();
    assert_eq!(site.sum(0, 9).unwrap(), "1");
}

#[test]
fn either_servers_high_water_mark_keeps_the_budget_spent() {
    for lost_marks in [&[][..], &[0], &[1]] {
        let mut site = Site::of_task(&format!("{TASK}privacy = {{ mode = 'dp', epsilon = 1, period = '1mo' }}"), 0);
        site.upload("a", &[(1, 1)]);
        let backups = site.backups();
        let ask = |site: &Site, epsilon: &str| {
            let sql = format!("SELECT SUM(v) FROM readings WHERE {}", site.during(0, 9));
            site.ask(Inquiry::from(sql).with_epsilon(epsilon.parse().ok())).map(drop)
        };
        ask(&site, "0.75").unwrap();
        let spent = cells(&site.servers.analyst().budget(&site).unwrap());
        for &role in lost_marks.iter() {
            site.servers.high_waters[role] = Memory::default();
        }
        for _ in 0..2 {
            site.restore_servers(&backups);
            assert_eq!(cells(&site.servers.analyst().budget(&site).unwrap()), spent);
            // The lost answer is not free either, as its noise must not meet other data.
            assert_eq!([ask(&site, "0.5"), ask(&site, "0.75")], [Err(Reason::Overspent); 2]);
        }
        ask(&site, "0.25").unwrap();
    }
}

#[test]
fn a_gateway_refills_servers_that_have_lost_their_marks_too() {
    let mut site = Site::new("");
    site.upload("a", &[(1, 1)]);
    let backups = site.backups();
    site.upload("a", &[(2, 2)]);
    site.upload("b", &[(2, 4)]);
    site.servers.high_waters = Default::default();
    site.restore_servers(&backups);
    // Queries take the new log past the position that the gateway knows.
    for round in 20..25 {
        drop(site.sum(round, round + 1).unwrap());
    }
    assert_eq!(site.upload("a", &[]), [2, 0, 0, 0, 0]);
    assert_eq!(site.sum(0, 9).unwrap(), "7");
}

#[test]
fn the_leaders_operator_can_give_up_on_a_gateway() {
    let mut site = Site::new("");
    site.servers.operate(Role::Leader, |operator| operator.trusts_second_gateway = true);
    site.servers.operate(Role::Helper, |operator| operator.trusts_second_gateway = true);
    let backups = site.backups();
    site.upload("a", &[(1, 1), (2, 2)]);
    let mut second = site.servers.gateway_of(SECOND_GATEWAY, &Memory::default());
    let (rng, report) = (&mut site.servers.rng(), &mut Report::default());
    second.record(&[Readings::new("b", &[0], &[vec![(1, 4)]])], TODAY, rng, report).unwrap();
    second.flush(&site, rng, report, &|_, _| {}).unwrap();

    site.restore_servers(&backups);
    site.gateway.borrow_mut().withdraw("a", 2).unwrap();
    let report = site.upload_as("a", 0, None, &[]);
    assert_eq!((report.accepted, report.problems(site.servers.task.calendar()).len()), (2, 1));
    assert_eq!(site.sum(0, 9), Err(Reason::Refilling));
    assert_eq!(site.servers.leader.resume(&crate::common::ToHelper(&site.servers)).unwrap().len(), 1);
    site.upload("a", &[]);
    assert_eq!(site.sum(0, 9).unwrap(), "1");
}
