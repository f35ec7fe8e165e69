use veilsum_common::Reason;
use veilsum_common::time::DAY;
use veilsum_core::codec::{Decode, Encode};
use veilsum_core::{Role, Secret};
use veilsum_device::reporter::{Fault, Options, Phase};
use veilsum_party::Identity;
use veilsum_protocol::{Batch, Entry, Grant, Outcome, Voucher};

use super::{BY_KIND, Host, Site, TASK, TOTAL, rotate, site};

fn begun(site: &Site) -> Host {
    Host::begun(site, Options::default(), &[("kind", "x")], "")
}

fn refusal(host: &mut Host, site: &Site, voucher: &str) -> Option<Reason> {
    host.device.take_voucher(voucher).unwrap();
    host.run(site);
    assert_eq!(host.copy().device.status().phase, Phase::NeedsVoucher);
    host.copy().device.status().refusal
}

fn post(site: &Site, entry: Entry) -> Outcome {
    site.post(&Batch { task: site.servers.task.deployment(), entries: vec![entry] }.encode()).unwrap()[0]
}

/// A device's first enrolment, which has not reached the servers.
fn admission(host: &mut Host, site: &Site, voucher: &str) -> Entry {
    host.device.take_voucher(voucher).unwrap();
    let seen = std::cell::RefCell::new(None);
    let leader = crate::rules::site::Way(|route, body: &[u8]| match Batch::decode(body) {
        Ok(mut batch) => {
            seen.replace(batch.entries.pop());
            Err(Reason::TryAgain.into())
        }
        Err(_) => site.servers.deliver(route, body),
    });
    host.run_through(site, &leader);
    seen.take().unwrap()
}

#[test]
fn a_device_records_before_it_has_a_voucher_and_goes_on_after_a_refused_one() {
    let site = site(TASK);
    let mut host = begun(&site);
    host.record(&site, 7);
    assert_eq!((host.flush(&site), host.traffic.len()), (None, 0));

    let key = host.device.public_key().unwrap();
    let stranger = Identity::new(site.servers.task.deployment(), Secret::new([99; 32]));
    let forged = Voucher::new(&stranger, site.grant("a", key));
    assert_eq!(refusal(&mut host, &site, &forged.to_text()), Some(Reason::ForgedVoucher));
    let mut altered = Voucher::from_text(&site.voucher("a", key)).unwrap();
    altered.grant.expires += 1;
    assert_eq!(refusal(&mut host, &site, &altered.to_text()), Some(Reason::ForgedVoucher));
    let old = site.voucher("a", key);
    site.servers.pass(DAY);
    assert_eq!(refusal(&mut host, &site, &old), Some(Reason::ExpiredVoucher));
    site.upload_as("taken", 0, None, &[(1, 1)]);
    assert_eq!(refusal(&mut host, &site, &site.voucher("taken", key)), Some(Reason::AlreadyEnrolled));

    assert_eq!(host.device.take_voucher("a4zz").unwrap_err().fault, Fault::BadVoucher);
    let other = Voucher::new(&site.servers.enroller(), Grant { task: [1; 32], ..site.grant("a", key) });
    assert_eq!(host.device.take_voucher(&other.to_text()).unwrap_err().fault, Fault::Refused(Reason::OtherTask));
    host.vouched(&site, "b");
    assert_eq!(site.settled(TOTAL), "8,2");
}

#[test]
fn a_stolen_voucher_enrols_nobody_else() {
    let site = site(TASK);
    let (mut owner, mut thief) = (begun(&site), begun(&site));
    let voucher = site.voucher("a", owner.device.public_key().unwrap());
    assert_eq!(thief.device.take_voucher(&voucher).unwrap_err().fault, Fault::Refused(Reason::StolenVoucher));

    // A thief's own code skips that check.
    let own = site.voucher("a", thief.device.public_key().unwrap());
    let (thiefs, owners) = (admission(&mut thief, &site, &own), admission(&mut owner, &site, &voucher));
    let stolen = Outcome::Refused(Reason::StolenVoucher);
    assert_eq!(post(&site, Entry { voucher: owners.voucher.clone(), ..thiefs.clone() }), stolen);
    assert_eq!(post(&site, Entry { statement: thiefs.statement, ..owners.clone() }), stolen);
    let elsewhere = Voucher::from_text(&site.voucher("b", owner.device.public_key().unwrap())).unwrap();
    assert_eq!(post(&site, Entry { voucher: Some(elsewhere.into()), ..owners.clone() }), stolen);
    assert_eq!(post(&site, Entry { voucher: None, ..owners.clone() }), Outcome::Refused(Reason::Credential));
    assert_eq!(post(&site, owners), Outcome::Accepted);
}

#[test]
fn a_voucher_serves_once_also_after_its_stream_is_erased() {
    let mut site = site(TASK);
    let mut host = begun(&site);
    let (voucher, mut twin) = (site.voucher("a", host.device.public_key().unwrap()), host.copy());
    twin.device.enrol(&[("kind", "y")], "", None, site.now(), &mut site.servers.rng()).unwrap();
    let (first, second) = (admission(&mut host, &site, &voucher), admission(&mut twin, &site, &voucher));

    let used = Outcome::Refused(Reason::UsedVoucher);
    site.set_helper_down(true);
    assert_eq!([&first, &second].map(|entry| post(&site, entry.clone())), [Outcome::Received, used]);
    site.set_helper_down(false);
    site.servers.level().unwrap();
    assert_eq!([&first, &second].map(|entry| post(&site, entry.clone())), [Outcome::Refused(Reason::Replay), used]);

    host.device.erase();
    assert_eq!((host.flush(&site), host.device.status().phase), (None, Phase::Erased));
    site.restart();
    assert_eq!([first, second].map(|entry| post(&site, entry)), [used, used]);
}

#[test]
fn the_helper_checks_a_voucher_by_itself() {
    let mut site = site(TASK);
    let mut host = begun(&site);
    let key = host.device.public_key().unwrap();
    site.servers.operate(Role::Leader, |operator| operator.trusts_second_gateway = true);
    let unknown = Identity::new(site.servers.task.deployment(), Secret::new([crate::common::SECOND_GATEWAY; 32]));
    let voucher = Voucher::new(&unknown, site.grant("a", key)).to_text();
    assert_eq!(refusal(&mut host, &site, &voucher), Some(Reason::ForgedVoucher));
    site.servers.operate(Role::Helper, |operator| operator.skew = 2 * DAY);
    assert_eq!(refusal(&mut host, &site, &site.voucher("a", key)), Some(Reason::ExpiredVoucher));
}

#[test]
fn a_revoked_issuer_lets_no_one_in_and_its_devices_go_on() {
    let mut site = site(TASK);
    let (mut old, mut new) = (Host::enrolled(&site, "a"), begun(&site));
    site.servers.operate(Role::Helper, |operator| operator.has_revoked_cards = true);
    let voucher = site.voucher("b", new.device.public_key().unwrap());
    assert_eq!(refusal(&mut new, &site, &voucher), Some(Reason::Credential));

    old.device.enrol(&[("kind", "y")], "", None, site.now(), &mut site.servers.rng()).unwrap();
    old.record(&site, 5);
    old.next_day(&site);
    site.servers.operate(Role::Helper, |operator| operator.has_revoked_cards = false);
    assert_eq!(site.settled(BY_KIND), "y,5");
}

#[test]
fn a_device_follows_both_servers_new_keys() {
    let mut site = site(TASK);
    Host::enrolled(&site, "a");
    // Within the second for which the leader goes by what it last heard.
    Role::BOTH.into_iter().for_each(|role| rotate(&mut site, role));
    let mut host = Host::enrolled(&site, "b");
    host.record(&site, 3);
    host.next_day(&site);
    assert_eq!(site.settled(TOTAL), "3,1");
}
