//! A gateway's readings with dimensions, whose rounds are sent whole or not at all.

use std::ops::Range;

use veilsum_common::time::HOUR;
use veilsum_core::codec::Decode;
use veilsum_device::gateway::{Fault, Readings, Report};
use veilsum_protocol::{Batch, Statement};

use crate::rules::site::{EXACT, Site, TASK, TODAY};

/// A round, an hour of it, a screen and a value.
type Row = (i64, i64, &'static str, i64);

/// Rounds, and their generation.
type Run = (Range<i64>, u32);

fn task(screens: &str) -> String {
    // Zero lies outside the range, so an absence that was taken for a value would be clamped to one.
    format!(
        "{}measures.v.combine = 'sum'\ndimensions.screen.values = [{screens}]\n{EXACT}",
        TASK.replace("[0, 999]", "[1, 999]")
    )
}

fn site() -> Site {
    Site::of_task(&task("'home', 'cart'"), 0)
}

/// Uploads rising `rows`, each in a cell and round of its own.
fn send_with(
    site: &Site,
    rows: &[Row],
    kind: u64,
    adjust: impl Fn(Readings<'_>) -> Readings<'_>,
    first_open: i64,
) -> Report {
    let task = site.gateway.borrow().task().clone();
    let (mut values, mut sources) = (vec![Vec::new(); task.measures().len()], vec![Vec::new(); task.measures().len()]);
    for &(round, hour, screen, value) in rows {
        let screens = &task.dimensions()[0].values;
        let position = task.cells() + screens.iter().position(|own| own == screen).unwrap_or(screens.len());
        values[position].push((round, value));
        sources[position].push((task.calendar().start(round) + hour * HOUR, i128::from(value) * 1_000_000_000));
    }
    site.send(adjust(Readings::new("a", &[kind], &values).with_rows(&sources, first_open)))
}

fn send(site: &Site, rows: &[Row]) -> Report {
    send_with(site, rows, 0, |readings| readings, TODAY)
}

fn revise(site: &Site, rows: &[Row]) -> Report {
    send_with(site, rows, 0, |readings| readings.revising(true), TODAY)
}

/// Checks that the gateway's last values, which the servers have accepted, are `rows` and no others.
#[track_caller]
fn assert_holds(site: &Site, rows: &[Row]) {
    let report = send(site, rows);
    assert_eq!([report.accepted, report.refused()], [0, 0]);
    let rounds = rows.iter().map(|&(round, ..)| round);
    for (round, screen) in rounds.flat_map(|round| ["home", "cart", ""].map(|screen| (round, screen))) {
        if !rows.iter().any(|row| (row.0, row.2) == (round, screen)) {
            assert_eq!(send(site, &[(round, 0, screen, 1)]).rows(Fault::Changed), 1);
        }
    }
    site.assert_no_mask_was_reused();
}

/// Each batch's size, and the rounds and generation of its runs. Every measure must have the same.
fn shapes(site: &Site) -> Vec<(usize, Vec<Run>)> {
    let shape = |batch: &Vec<u8>| {
        let mut all = Vec::new();
        for entry in Batch::decode(batch).unwrap().entries {
            let Statement::Upload(upload) = Statement::decode(&entry.statement).unwrap() else { continue };
            let of = |measure: u16| {
                let runs = upload.runs.iter().filter(|run| run.measure == measure);
                Vec::from_iter(runs.map(|run| (run.rounds(), run.generation)))
            };
            let last = upload.runs.last().unwrap().measure;
            assert!(last >= 5 && (0..=last).all(|measure| of(measure) == of(0)));
            all.extend(of(0));
        }
        (batch.len(), all)
    };
    site.sent.borrow().iter().map(shape).collect()
}

#[test]
fn a_new_cell_is_a_change_and_its_revision_keeps_the_others() {
    let site = site();
    assert_eq!(send(&site, &[(1, 0, "home", 5), (1, 3, "", 7), (2, 0, "cart", 1)]).accepted, 2);
    assert_eq!(send(&site, &[(1, 0, "home", 5)]).repeated, 1);
    assert_eq!(send(&site, &[(1, 0, "cart", 9)]).rows(Fault::Changed), 1);
    assert_eq!(revise(&site, &[(1, 0, "cart", 9)]).accepted, 1);
    assert_eq!(revise(&site, &[(1, 4, "", 2)]).accepted, 1);
    assert_eq!(revise(&site, &[(1, 4, "", 2)]).repeated, 1);
    assert_holds(&site, &[(1, 0, "home", 5), (1, 0, "cart", 9), (1, 3, "", 7), (2, 0, "cart", 1)]);
    let runs = Vec::from_iter(shapes(&site).into_iter().flat_map(|(_, runs)| runs));
    assert_eq!(runs, [(1..3, 0), (1..2, 1), (1..2, 2)]);
}

#[test]
fn the_servers_see_the_same_whichever_cells_are_used() {
    let history = |[one, other]: [&'static str; 2]| {
        let mut site = site();
        send(&site, &[(1, 0, one, 5), (2, 0, other, 6), (4, 0, one, 7)]);
        let copy = site.disk.duplicate();
        revise(&site, &[(2, 1, one, 8), (3, 0, other, 9), (4, 0, one, 7)]);
        site.restore_gateway(&copy);
        revise(&site, &[(2, 2, other, 1), (3, 0, one, 2)]);
        send_with(&site, &[(5, 0, other, 3)], 1, |readings| readings.or_re_enrol_from(Some(2)), TODAY);
        site.assert_no_mask_was_reused();
        shapes(&site)
    };
    assert_eq!(history(["home", "home"]), history(["cart", ""]));
}

#[test]
fn an_open_round_leaves_with_all_its_cells() {
    let site = site();
    assert_eq!(send_with(&site, &[(7, 1, "home", 5)], 0, |readings| readings, 7).open, 1);
    assert_eq!(send_with(&site, &[(7, 2, "cart", 6)], 0, |readings| readings, 7).open, 1);
    assert_eq!(send(&site, &[(7, 3, "cart", 1)]).accepted, 1);
    let mut report = Report::default();
    site.gateway.borrow_mut().record_ended(TODAY, &mut site.servers.rng(), &mut report).unwrap();
    assert_eq!(report.refused(), 0);
    assert_holds(&site, &[(7, 1, "home", 5), (7, 2, "cart", 6)]);
    assert_eq!(shapes(&site).into_iter().flat_map(|(_, runs)| runs).count(), 1);
}

#[test]
fn a_restored_gateway_keeps_the_cells_that_it_has_forgotten() {
    for retires_first in [false, true] {
        let mut site = site();
        send(&site, &[(1, 0, "home", 5)]);
        let copy = site.disk.duplicate();
        revise(&site, &[(1, 0, "cart", 6), (2, 0, "home", 7), (2, 0, "", 8), (3, 0, "home", 9), (4, 0, "", 1)]);
        site.restore_gateway(&copy);
        if retires_first {
            assert_eq!(send(&site, &[(2, 0, "home", 7)]).repeated, 1);
            assert_eq!(send(&site, &[(4, 0, "cart", 1)]).rows(Fault::Changed), 1);
        }
        assert_eq!(revise(&site, &[(1, 0, "", 2), (3, 0, "cart", 3)]).accepted, 2);
        assert_holds(
            &site,
            &[(1, 0, "home", 5), (1, 0, "cart", 6), (1, 0, "", 2), (3, 0, "home", 9), (3, 0, "cart", 3)],
        );
        shapes(&site);
    }
}

#[test]
fn cells_keep_their_categories_through_amendments_and_re_enrolment() {
    let mut site = site();
    send(&site, &[(1, 0, "home", 5), (2, 0, "", 6)]);
    send_with(&site, &[(7, 1, "", 2)], 0, |readings| readings, 7);
    site.servers.amend(&task("'help', 'home', 'cart'"), 5);
    // This gateway has yet to hear of the amendment, so the round is encrypted twice.
    assert_eq!(send(&site, &[(6, 0, "cart", 7)]).accepted, 1);
    site.restart();
    assert_eq!(send(&site, &[(3, 0, "help", 1)]).rows(Fault::OutsideVersion), 1);
    assert_eq!(revise(&site, &[(2, 0, "cart", 8), (7, 0, "help", 9)]).accepted, 2);
    let all =
        [(1, 0, "home", 5), (2, 0, "", 6), (2, 0, "cart", 8), (6, 0, "cart", 7), (7, 1, "", 2), (7, 0, "help", 9)];
    assert_holds(&site, &all);
    assert_eq!(send_with(&site, &[], 1, |readings| readings.or_re_enrol_from(Some(2)), TODAY).re_enrolled, 3);
    assert_eq!(send_with(&site, &all[1..], 1, |readings| readings, TODAY).repeated, 3);
    assert_eq!(send_with(&site, &[(6, 0, "home", 1)], 1, |readings| readings, TODAY).rows(Fault::Changed), 1);
    shapes(&site);
}
