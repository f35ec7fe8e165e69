//! A server's rollups outlast a restart, stay right meanwhile, and give way to the streams where they lack anything.

use veilsum_common::Reason;
use veilsum_core::Role;

use crate::rules::site::{Site, TASK, TODAY};

fn build(site: &Site) {
    for role in Role::BOTH {
        site.servers.replica(role).build_rollups(site.servers.clock(role), &|| true).unwrap();
    }
}

/// The sum of all rounds, and what the leader reads for it.
fn answer(site: &Site) -> (Result<String, Reason>, String) {
    let explained = site.ask(format!("EXPLAIN SELECT SUM(v) FROM readings WHERE {}", site.during(0, TODAY - 9)));
    (site.sum(0, TODAY - 9), explained.unwrap().split_once(",reads ").unwrap().1[..7].into())
}

fn from(source: &str, sum: i64) -> (Result<String, Reason>, String) {
    (Ok(sum.to_string()), source.into())
}

fn site() -> Site {
    filled(Site::new(""))
}

fn filled(site: Site) -> Site {
    site.upload("a", &[(1, 1), (31, 2), (32, 4), (70, 8)]);
    site.upload("b", &[(1, 16), (40, 32)]);
    site
}

#[test]
fn they_need_no_building_on_a_new_server_or_after_a_restart() {
    let mut site = site();
    assert_eq!(answer(&site), from("rollups", 63));
    site.restart();
    site.revise("a", &[(31, 100)]);
    site.upload("b", &[(41, 200)]);
    site.erase("b");
    assert_eq!(answer(&site), from("rollups", 63));
    site.servers.admit();
    // Without a checkpoint, so that the log is replayed on the stored blocks.
    Role::BOTH.into_iter().for_each(|role| site.servers.restart(role));
    assert_eq!(answer(&site), from("rollups", 113));
}

#[test]
fn a_checkpoint_during_a_query_stores_no_block_that_lacks_what_waits() {
    let mut site = site();
    site.restart();
    let query = site.servers.leader.replica().snapshot().unwrap();
    site.upload("a", &[(2, 500)]);
    site.servers.leader.replica().checkpoint(site.servers.clock(Role::Leader)).unwrap();
    drop(query);
    site.servers.restart(Role::Leader);
    assert_eq!(
        (answer(&site), site.servers.leader.replica().status().unwrap().unbuilt_rollups),
        (from("streams", 563), 1)
    );
    build(&site);
    site.servers.restart(Role::Leader);
    assert_eq!(answer(&site), from("rollups", 563));
}

#[test]
fn a_quick_query_sees_every_change_that_waits_for_a_long_one() {
    for roles in [&Role::BOTH[..1], &Role::BOTH[1..], &Role::BOTH] {
        let site = site();
        site.revise("a", &[(31, 50)]);
        let query = site.servers.begin_long_query(roles);
        site.revise("a", &[(1, 64), (31, 2)]);
        site.upload("c", &[(2, 128)]);
        assert_eq!(answer(&site), from("rollups", 254));
        site.revise("a", &[(1, 1)]);
        site.erase("b");
        site.servers.admit();
        assert_eq!(answer(&site), from("rollups", 143));
        let streams = format!("SELECT COUNT(DISTINCT stream) FROM readings WHERE {}", site.during(0, TODAY - 9));
        assert_eq!(site.ask(streams).unwrap(), "2");
        assert!(roles.iter().all(|&role| site.servers.replica(role).snapshot().unwrap().is_none()));
        site.servers.end_long_query(query);
        assert_eq!(answer(&site), from("rollups", 143));
    }
}

#[test]
fn a_query_that_either_server_reads_streams_for_seals_nothing_until_its_turn() {
    for role in Role::BOTH {
        let mut site = site();
        site.servers.operate(role, |operator| operator.rollup_bytes = Some(0));
        site.restart();
        let query = site.servers.begin_long_query(&Role::BOTH);
        assert_eq!(site.sum(0, TODAY - 9), Err(Reason::Busy));
        site.upload("a", &[(2, 500)]);
        site.servers.end_long_query(query);
        assert_eq!(site.sum(0, TODAY - 9).unwrap(), "563");
    }
}

#[test]
fn the_newest_blocks_are_kept_within_the_limit_and_the_others_are_built_once_there_is_room() {
    let mut site = filled(Site::of_task(&format!("{TASK}privacy = {{ mode = 'exact', min_streams = 2 }}"), 1));
    let all = site.servers.leader.replica().status().unwrap().rollup_bytes;
    site.servers.operate(Role::Leader, |operator| operator.rollup_bytes = Some(all - 1));
    site.restart();
    assert_eq!(site.servers.leader.replica().status().unwrap().rollup_bytes, all / 3 * 2);
    site.upload("b", &[(2, 500)]);
    assert_eq!(answer(&site), from("streams", 563));
    // Nobody has reported in the first of these windows, and that must not show.
    for (first, end, source) in [(-20, -1, "streams"), (32, 71, "rollups")] {
        let explained = site.ask(format!("EXPLAIN SELECT SUM(v) FROM readings WHERE {}", site.during(first, end)));
        assert!(explained.unwrap().contains(&format!(",reads {source},")), "{first}");
    }

    site.servers.operate(Role::Leader, |operator| operator.rollup_bytes = None);
    site.restart();
    assert_eq!(answer(&site), from("streams", 563));
    build(&site);
    assert_eq!(answer(&site), from("rollups", 563));
}

#[test]
fn a_block_that_loses_an_archived_value_is_built_again_from_the_files() {
    let mut site = site();
    site.servers.operate(Role::Leader, |operator| operator.rollup_bytes = Some(1 << 20));
    site.servers.add_archive(Role::Leader);
    site.servers.leader.replica().archive(site.servers.clock(Role::Leader), &|| false).unwrap();
    site.upload("b", &[(2, 500)]);
    site.restart();
    assert_eq!(answer(&site), from("rollups", 563));
    site.revise("a", &[(32, 100)]);
    site.servers.admit();
    assert_eq!(answer(&site), from("streams", 659));
    build(&site);
    assert_eq!(answer(&site), from("rollups", 659));
}
