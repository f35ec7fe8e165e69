//! Clients and servers, through faults.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_common::Reason;
use veilsum_pseudonym::{Backend, Journal, Pseudonym, routes};
use veilsum_store::Memory;

use crate::site::{Site, plain, values};

const HOUR: i64 = 3_600_000_000;

#[test]
fn every_quorum_and_both_back_ends_give_the_same_pseudonyms() {
    let (site, values) = (Site::new(5, 3, 1000), values(7));
    site.stock_all(7);
    let mut client = site.client(1);
    for quorum in site.committee().quorums() {
        client.quorum = Some(quorum);
        assert_eq!(client.evaluate(&values), Ok(plain(&values)));
    }
    site.deal(Backend::Lwe, client.quorum.unwrap(), 2);
    client.backend = Backend::Lwe;
    assert_eq!(client.evaluate(&values), Ok(plain(&values[..2])));
    assert_eq!(site.assert_nothing_was_used_twice(), 3 * 72);
}

#[test]
fn a_batch_of_any_size_takes_eleven_requests_to_each_member() {
    let (site, values) = (Site::new(2, 2, 5000), values(1500));
    site.stock_all(1024);
    assert_eq!(site.client(1).evaluate(&values), Ok(plain(&values[..1024])));
    assert_eq!(site.calls.lock().unwrap().len(), 2 * (1 + 11));
}

#[test]
fn any_two_of_three_suffice_and_one_does_not() {
    let (site, values) = (Site::new(3, 2, 1000), values(3));
    site.stock_all(10);
    for down in 1..=3 {
        site.stop(down);
        assert_eq!(site.client(1).evaluate(&values), Ok(plain(&values)));
        site.restart(down);
    }
    site.stop(1);
    site.stop(3);
    let refusal = site.client(1).evaluate(&values).unwrap_err();
    assert!(
        refusal.reason() == Reason::TryAgain && refusal.cause().starts_with("1 server can be used, and 2 are needed")
    );
}

#[test]
fn no_item_is_used_twice_whatever_fails_and_whatever_is_repeated() {
    let (site, values) = (Site::new(4, 2, 100_000), values(5));
    let deal = |quorum| [(); 3].map(|()| (quorum, site.deal(Backend::Tables, quorum, 40)));
    let dealt: Vec<_> = site.committee().quorums().flat_map(deal).collect();
    let rngs = [1, 2, 3, 4].map(|seed| Mutex::new(ChaCha8Rng::seed_from_u64(seed)));
    site.on_each_call(move |site, server, _| {
        let fate = rngs[usize::from(server) - 1].lock().unwrap().random_range(0..100);
        site.disks[usize::from(server) - 1].set_full(false);
        match fate {
            0 | 1 => site.restart(server),
            2 => return Err(Reason::TryAgain.into()),
            3..=6 => site.disks[usize::from(server) - 1].set_full(true),
            _ => {}
        }
        Ok(())
    });
    let (mut client, mut finished, mut failed) = (site.client(1), 0, 0);
    loop {
        match client.evaluate(&values) {
            Ok(pseudonyms) => {
                assert_eq!(pseudonyms, plain(&values[..pseudonyms.len()]));
                finished += 1;
            }
            Err(refusal) if refusal.reason() == Reason::Exhausted && !refusal.cause().contains(';') => break,
            Err(_) => failed += 1,
        }
        site.now.fetch_add(HOUR, Ordering::Relaxed);
    }
    assert!(finished > 50 && failed > 20, "{finished} {failed}");

    for disk in &site.disks {
        disk.set_full(false);
    }
    for server in 1..=4 {
        site.restart(server);
    }
    for (quorum, parcels) in dealt {
        for (member, parcel) in quorum.members().zip(parcels) {
            assert_eq!(site.server(member).unwrap().deliver(parcel), Ok(false));
        }
    }
    let calls = site.calls.lock().unwrap().clone();
    for call in calls.iter().filter(|call| call.begun().is_some()) {
        // Only a quorum's first member, which chooses fresh items, may answer again.
        site.send(call.server, &call.request).ok();
    }
    assert!(site.assert_nothing_was_used_twice() > 1200);
}

#[test]
fn material_is_spent_on_the_disk_before_any_answer() {
    let site = Site::new(2, 2, 1000);
    site.stock_all(10);
    site.disks[0].set_full(true);
    assert!(site.client(1).evaluate(&values(4)).unwrap_err().cause().contains("disk is full"));
    assert_eq!(site.assert_nothing_was_used_twice(), 0);

    site.disks[0].set_full(false);
    site.restart(1);
    let calls = AtomicU32::new(0);
    site.on_each_call(move |site, server, route| {
        if route == routes::EVALUATIONS && calls.fetch_add(1, Ordering::Relaxed) >= 2 {
            site.restart(server);
        }
        Ok(())
    });
    assert!(site.client(1).evaluate(&values(4)).unwrap_err().cause().contains("the server has restarted"));
    let begin = site.calls.lock().unwrap().iter().rfind(|call| call.begun().is_some()).cloned().unwrap();
    assert_eq!(site.send(2, &begin.request).unwrap_err().reason(), Reason::Spent);
    for server in [1, 2] {
        let supply = site.server(server).unwrap().report(0).unwrap().supplies[0];
        assert_eq!((supply.left, supply.spent), (6, 4));
    }
}

#[test]
fn a_client_sends_no_share_to_servers_that_were_put_back_from_copies() {
    // The first batch uses up part of a preprocessing batch, or the whole of it.
    for (restored, count) in [(&[1, 2][..], 4), (&[1, 2], 10), (&[1], 4), (&[2], 4)] {
        let (site, disk) = (Site::new(2, 2, 1000), Memory::default());
        site.stock_all(10);
        site.stock_all(20);
        let copies = [0, 1].map(|place| site.disks[place].duplicate());
        let journal = || Journal::open(&site.identity(1), Box::new(disk.clone())).unwrap();
        let evaluate = || site.client(1).evaluate_with(&values(count), &mut journal());
        evaluate().unwrap();
        journal().forget(&[]).unwrap();
        disk.cut_power();

        for &server in restored {
            site.start_on(server, copies[usize::from(server) - 1].clone());
        }
        site.calls.lock().unwrap().clear();
        let refusal = evaluate().unwrap_err();
        assert!(refusal.reason() == Reason::Spent && refusal.cause().starts_with(&format!("server {}", restored[0])));
        assert!(site.calls.lock().unwrap().iter().all(|call| call.begun().is_none()));

        for &server in restored {
            site.start_on(server, Memory::default());
        }
        site.stock_all(10);
        assert_eq!(evaluate(), Ok(plain(&values(count))));
    }
}

#[test]
fn a_batch_that_broke_off_stays_spent_and_a_restore_between_batches_is_noticed() {
    let (site, disk) = (Site::new(2, 2, 1000), Memory::default());
    site.stock_all(10);
    let copies = [0, 1].map(|place| site.disks[place].duplicate());
    let restore = || [1, 2].map(|server| site.start_on(server, copies[usize::from(server) - 1].duplicate()));
    let journal = || Journal::open(&site.identity(1), Box::new(disk.clone())).unwrap();
    site.disks[1].set_full(true);
    assert!(site.client(1).evaluate_with(&values(2), &mut journal()).unwrap_err().reason().is_temporary());
    disk.cut_power();
    restore();
    assert_eq!(site.client(1).evaluate_with(&values(2), &mut journal()).unwrap_err().reason(), Reason::Spent);

    let mut client = site.client(2);
    client.evaluate(&values(2)).unwrap();
    restore();
    site.calls.lock().unwrap().clear();
    assert_eq!(client.evaluate(&values(2)).unwrap_err().reason(), Reason::Spent);
    assert!(site.calls.lock().unwrap().iter().all(|call| call.server == 1));
}

#[test]
fn the_order_and_sizes_of_a_servers_messages_show_only_the_number_of_values() {
    let view = |values: &[&str]| {
        let site = Site::new(2, 2, 1000);
        site.stock_all(10);
        site.client(1).evaluate(values).unwrap();
        let mut calls = site.calls.lock().unwrap().clone();
        calls.sort_by_key(|call| call.server);
        Vec::from_iter(calls.iter().map(|call| (call.server, call.request.len(), call.reply.len())))
    };
    assert_eq!(view(&["a", "b", "c"]), view(&[&"z".repeat(999), "é", "0"]));
}

#[test]
fn a_quorum_cannot_use_the_material_of_a_disjoint_one() {
    let site = Site::new(4, 2, 1000);
    let [low, high] = [[1, 2], [3, 4]].map(|members| site.committee().quorum(&members).unwrap());
    for parcel in site.deal(Backend::Tables, low, 4) {
        for server in [3, 4] {
            assert!(
                site.server(server).unwrap().deliver(parcel.clone()).unwrap_err().cause().contains("not dealt for")
            );
        }
    }
    let mut client = site.client(1);
    assert_eq!(client.evaluate(&values(2)), Ok(plain(&values(2))));
    client.quorum = Some(high);
    assert_eq!(client.evaluate(&values(2)).unwrap_err().reason(), Reason::Exhausted);
    let calls = site.calls.lock().unwrap().clone();
    for call in calls.iter().filter(|call| call.server < 3) {
        assert_eq!(site.send(call.server + 2, &call.request).unwrap_err().reason(), Reason::Credential);
    }
}

#[test]
fn a_batch_that_is_overtaken_between_two_members_still_finishes() {
    let site = Site::new(2, 2, 1000);
    site.stock_all(10);
    site.on_each_call(|site, server, route| {
        if (server, route) == (2, routes::EVALUATIONS) {
            *site.hook.lock().unwrap() = None;
            assert_eq!(site.client(2).evaluate(&values(3)), Ok(plain(&values(3))));
        }
        Ok(())
    });
    assert_eq!(site.client(1).evaluate(&values(4)), Ok(plain(&values(4))));
    let calls = site.calls.lock().unwrap().clone();
    let begun: Vec<_> = calls.iter().filter(|call| call.server == 2 && call.begun().is_some()).collect();
    assert_eq!(Vec::from_iter(begun.iter().map(|call| call.begun().unwrap().1)), [4..7, 0..4]);
    for call in begun.iter() {
        assert_eq!(site.send(2, &call.request).unwrap_err().reason(), Reason::Spent);
    }
}

#[test]
fn each_client_has_its_own_limit_which_outlasts_a_restart_and_fills_with_time() {
    let (site, values) = (Site::new(2, 2, 48), values(100));
    site.stock_all(500);
    let got = |client| site.client(client).evaluate(&values).map(|got| got.len()).map_err(|refusal| refusal.reason());
    assert_eq!([got(1), got(1), got(2)], [Ok(48), Err(Reason::RateLimited), Ok(48)]);
    for server in 1..=2 {
        site.restart(server);
    }
    // The server refuses by itself, to a client that does not ask first.
    let begin = site.calls.lock().unwrap().iter().find(|call| call.begun().is_some()).cloned().unwrap();
    assert_eq!(site.send(1, &begin.request).unwrap_err().reason(), Reason::RateLimited);
    let limited = Err(Reason::RateLimited);
    for (minutes, expected) in [(29, limited), (16, Ok(1)), (15, Ok(1)), (-600, limited), (720, Ok(4)), (9999, Ok(48))]
    {
        site.now.fetch_add(minutes * HOUR / 60, Ordering::Relaxed);
        assert_eq!(got(1), expected, "{minutes}");
    }
    assert_eq!(got(3), Err(Reason::Credential));
}

#[test]
fn a_server_that_keeps_failing_batches_is_avoided_or_given_up_on() {
    let (site, values) = (Site::new(3, 2, 1000), values(5));
    site.stock_all(100);
    site.disks[1].set_full(true);
    let mut client = site.client(1);
    let outcomes = [(); 4].map(|()| client.evaluate(&values).is_ok());
    assert_eq!(outcomes, [false, true, true, true]);
    site.stop(3);
    let mut client = site.client(1);
    let outcomes = [(); 3].map(|()| client.evaluate(&values).unwrap_err().reason().is_temporary());
    assert_eq!(outcomes, [true, true, false]);
}

#[test]
fn batches_that_are_left_open_are_limited_and_expire() {
    let site = Site::new(2, 2, 1000);
    site.stock_all(100);
    site.client(1).evaluate(&values(1)).unwrap();
    let begin = site.calls.lock().unwrap().iter().find(|call| call.begun().is_some()).cloned().unwrap();
    assert_eq!((0..20).filter(|_| site.send(1, &begin.request).is_ok()).count(), 16);
    assert!(site.client(1).evaluate(&values(1)).is_err() && site.client(2).evaluate(&values(1)).is_ok());
    site.now.fetch_add(HOUR / 60, Ordering::Relaxed);
    assert!(site.client(1).evaluate(&values(1)).is_ok());
}

#[test]
fn a_damaged_request_is_refused() {
    let site = Site::new(2, 2, 1000);
    site.stock_all(5);
    site.client(1).evaluate(&values(1)).unwrap();
    let calls = site.calls.lock().unwrap().clone();
    for call in &calls[1..5] {
        for place in 0..call.request.len() {
            let mut request = call.request.clone();
            request[place] ^= 1;
            assert!(site.send(call.server, &request).is_err() && site.send(call.server, &request[..place]).is_err());
        }
    }
}

#[test]
fn the_journal_keeps_what_other_work_needs_and_is_one_clients() {
    let (site, disk) = (Site::new(2, 2, 1), Memory::default());
    let open = |client| Journal::open(&site.identity(client), Box::new(disk.clone()));
    open(1).unwrap().save(&["a", "b", "c"], &[Pseudonym([1; 16]), Pseudonym([2; 16])]).unwrap();
    open(1).unwrap().save(&["d"], &[Pseudonym([4; 16])]).unwrap();
    disk.cut_power();
    open(1).unwrap().forget(&["a", "c"]).unwrap();
    let saved = ["a", "b", "c", "d"].map(|value| open(1).unwrap().get(value).map(|pseudonym| pseudonym.0[0]));
    assert_eq!(saved, [None, Some(2), None, Some(4)]);
    assert!(open(2).is_err());
}
