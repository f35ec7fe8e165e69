//! Devices that encrypt for themselves, with the commands that their makers use.

use veilsum::device::{Options, Phase, Reporter, Step};
use veilsum::{Reason, SysRng, now};
use veilsum_common::time::DAY;

use crate::service::site::{HELPER, LEADER, Response, Site, TASK};

fn profile(site: &Site, more: &[&str]) -> Vec<u8> {
    site.run(&[&["profile", "d/devices", "--out", "profile.bin"], more].concat()).stdout();
    std::fs::read(site.folder.path("profile.bin")).unwrap()
}

/// A device with a reading of three days ago.
fn device(site: &Site, value: &str) -> Reporter {
    let (mut device, then) = (Reporter::open(&profile(site, &[]), None, Options::default()).unwrap(), now() - 3 * DAY);
    device.enrol(&[("kind", "x")], "", Some(then), now(), &mut SysRng).unwrap();
    device.record(&[("v", value)], Some(then), now()).unwrap();
    device
}

fn voucher(site: &Site, gateway: &str, stream: &str, device: &Reporter, life: &str) -> String {
    let key: String = device.public_key().unwrap().iter().map(|byte| format!("{byte:02x}")).collect();
    site.run(&["voucher", gateway, "--stream", stream, "--key", &key, "--valid-for", life]).stdout()
}

/// Returns the name of the refusal, if there is one.
fn report(site: &Site, device: &mut Reporter, voucher: &str) -> Option<&'static str> {
    if let Err(error) = device.take_voucher(voucher) {
        return Some(error.fault.slug());
    }
    device.flush();
    loop {
        match device.poll(now(), &mut SysRng) {
            Step::Store(_) => device.stored(),
            Step::Send { path, body } => device.receive(Ok(&site.post(LEADER, path, &body).body), now()),
            Step::Sleep { .. } => return device.status().refusal.map(Reason::slug),
        }
    }
}

#[test]
fn a_voucher_lets_one_device_in_once() {
    let site = Site::running(TASK);
    let (mut first, mut second) = (device(&site, "5"), device(&site, "70"));
    let expiring = voucher(&site, "d/devices", "b", &second, "1s");
    let expiry = now() + 1_000_000;
    let own = voucher(&site, "d/devices", "a", &first, "1d");
    assert_eq!(report(&site, &mut second, &own), Some("stolen-voucher"));
    assert_eq!((report(&site, &mut first, &own), first.status().phase), (None, Phase::Reporting));

    // A gateway that the operators have not trusted.
    site.run(&["setup", "devices", "task.toml", "--dir", "stranger"]).stdout();
    let forged = voucher(&site, "stranger", "b", &second, "1d");
    assert_eq!(report(&site, &mut second, &forged), Some("forged-voucher"));
    let taken = voucher(&site, "d/devices", "a", &second, "1d");
    assert_eq!(report(&site, &mut second, &taken), Some("already-enrolled"));
    crate::service::site::wait_until(|| now() > expiry);
    assert_eq!(report(&site, &mut second, &expiring), Some("expired-voucher"));
    assert_eq!(site.total(), "5,1");

    let good = voucher(&site, "d/devices", "b", &second, "1d");
    assert_eq!(report(&site, &mut second, &good), None);
    site.admit();
    assert_eq!(site.total(), "75,2");
}

#[test]
fn a_makers_mistakes_are_named() {
    let (site, key) = (Site::deployed(TASK), "ab".repeat(32));
    let issue =
        |folder: &str, stream: &str, key: &str| site.run(&["voucher", folder, "--stream", stream, "--key", key]);
    issue("d/devices", "a", "abc").assert_refused("is not a device's public key");
    issue("d/devices", " ", &key).assert_refused("empty");
    issue("d/analyst", "a", &key).assert_refused("devices");
    site.run(&["profile", "d/devices", "--out", "p", "--leader", "http://stats.example:80"])
        .assert_refused("plain HTTP");

    let public = profile(&site, &["--leader", "https://stats.example"]);
    assert_eq!(Reporter::leader(&public).unwrap(), ("https://stats.example:443", ""));
    assert!(Reporter::leader(&profile(&site, &[])).unwrap().1.contains("BEGIN CERTIFICATE"));
}

#[test]
fn the_leader_answers_the_pages_in_its_settings_on_the_routes_of_devices() {
    let mut site = Site::deployed(TASK);
    let settings = std::fs::read_to_string(site.folder.path("d/leader/settings.toml")).unwrap();
    site.folder.write("d/leader/settings.toml", &format!("origins = ['app.example']\n{settings}"));
    site.run(&["serve", "d/leader"]).assert_refused("\"app.example\" is not an origin");
    site.folder.write("d/leader/settings.toml", &format!("origins = ['https://App.example/']\n{settings}"));
    site.start(HELPER);
    site.start(LEADER);

    let ask = |line: &str, origin: &str| {
        let head = format!("{line} HTTP/1.1\r\norigin: {origin}\r\naccess-control-request-method: POST\r\n\r\n");
        let Response { status, head, .. } = site.send(LEADER, head.as_bytes());
        (status, head.contains(&format!("access-control-allow-origin: {origin}\r\n")))
    };
    assert_eq!(ask("OPTIONS /v1/uploads", "https://app.example"), (200, true));
    assert_eq!(ask("OPTIONS /v1/check-ins", "https://app.example"), (200, true));
    assert_eq!(ask("POST /v1/uploads", "https://app.example"), (400, true));
    assert_eq!(ask("OPTIONS /v1/uploads", "https://other.example"), (200, false));
    assert_eq!(ask("OPTIONS /v1/queries", "https://app.example"), (405, false));
}
