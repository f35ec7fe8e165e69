//! Each party's budget across labels.

use super::*;

const THREE_LABELS: &str = "epsilon = 0.1\nlifetime = 0.3";

/// The party's refusal of a label, straight after a power cut.
fn refusal(site: &Site, party: usize, label: &str) -> String {
    site.disks[party].cut_power();
    let around = Surroundings::new(site, None, &|| 0);
    let step = site.open(party).step(Some((label, &[1, 1])), around, &mut ChaCha8Rng::seed_from_u64(0));
    let refusal = step.unwrap_err();
    assert_eq!(refusal.reason(), Reason::Overspent, "{refusal}");
    refusal.cause().into()
}

#[test]
fn every_noisy_message_is_paid_for_once_through_any_faults() {
    for seed in 0..6 {
        let scheme = if seed % 3 == 2 { "scheme = 'lattice'" } else { PAIRWISE };
        let site = Site::new(4, &format!("{scheme}\n{THREE_LABELS}"), seed, 0.03 * seed as f64);
        for (label, labels_sent) in ["a", "b", "c"].into_iter().zip(1..) {
            assert_eq!(ending(site.round(label, &[])), (Fate::Finished, vec![]));
            assert_eq!(site.sent.borrow().len() as u64, 4 * labels_sent);
            assert!(site.parties.borrow_mut().iter_mut().all(|party| party.labels_sent() == Ok(labels_sent)));
            site.now.set(site.now.get() + site.charter.epoch);
        }
        assert_eq!(site.round("a", &[]).fate, Fate::Finished);
        for party in 0..4 {
            let spent = format!("the party \"p{party}\" has spent epsilon 0.3 on 3 labels");
            assert!(refusal(&site, party, "d").contains(&spent));
        }
        assert!(site.status().epoch >= 3 && site.sent.borrow().len() == 12);
    }
}

#[test]
fn the_charge_outlasts_a_power_cut_as_the_message_leaves() {
    let site = Site::new(3, "scheme = 'pairwise'\nepsilon = 1\nlifetime = 1", 0, 0.0);
    let mut turns = (0..3).cycle().take(100);
    let first = turns.find(|&party| site.step(party, "a", &vector(party, "a")) == Ok(RoundStatus::Took(Step::Send)));
    assert!(refusal(&site, first.unwrap(), "b").contains("epsilon 1 on 1 label,"));
    assert_eq!(ending(site.round("a", &[])), (Fate::Finished, vec![]));
}

#[test]
fn an_aggregator_that_forgets_or_abandons_rounds_refunds_nothing() {
    let mut site = Site::new(3, &format!("scheme = 'pairwise'\n{THREE_LABELS}"), 0, 0.0);
    site.round("a", &[]);
    site.disks[3] = Memory::default();
    site.restart();
    site.round("b", &[]);
    // The third party comes to the label, so that its round opens, and never sends.
    site.step(2, "c", &vector(2, "c")).unwrap();
    assert_eq!(ending(site.round("c", &[(2, None)])), (Fate::Abandoned, vec![2]));
    let ends = site.linger(&[(0, "a"), (1, "a"), (2, "a")], 3);
    assert!(ends.len() == 3 && ends.iter().all(|(_, end)| *end == RoundStatus::Forfeited), "{ends:?}");
    assert_eq!(site.sent.borrow().len(), 8);
    assert_eq!(site.step(0, "d", &[1, 1]).unwrap_err().reason(), Reason::Overspent);
    assert_eq!(site.parties.borrow_mut()[2].labels_sent(), Ok(2));
}

#[test]
fn a_party_at_its_cap_opens_no_round_and_the_others_go_on_without_it() {
    let site = Site::new(6, &format!("{PAIRWISE}\nepsilon = 1\nlifetime = 2"), 0, 0.0);
    site.round("a", &[(0, None), (1, None)]);
    site.round("b", &[(2, None), (3, None)]);
    for party in [4, 5] {
        refusal(&site, party, "c");
    }
    assert!(site.status().awaited.iter().all(|awaited| awaited.label.is_none()));
    assert_eq!(ending(site.round("c", &[(4, None), (5, None)])), (Fate::Finished, vec![4, 5]));
}

#[test]
fn a_running_group_gets_a_cap_that_counts_its_earlier_labels() {
    let mut site = Site::new(3, "scheme = 'pairwise'\nepsilon = 0.5", 0, 0.0);
    site.round("a", &[]);
    site.round("b", &[]);
    site.charter = charter(3, "scheme = 'pairwise'\nepsilon = 0.5\nlifetime = 0.5");
    assert!(
        refusal(&site, 0, "c").contains("epsilon 1 on 2 labels, and another at 0.5 would pass its lifetime of 0.5")
    );

    site.charter = charter(3, "scheme = 'pairwise'\nepsilon = 0.5\nlifetime = 1.9");
    site.parties.replace((0..3).map(|party| site.open(party)).collect());
    assert_eq!(site.round("c", &[]).fate, Fate::Finished);
    assert_eq!(site.step(0, "d", &[1, 1]).unwrap_err().reason(), Reason::Overspent);
}
