//! Certificates that expire and are renewed.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};
use veilsum_common::{Reason, Transport};
use veilsum_core::Role;
use veilsum_http::{Connection, routes};

use crate::service::site::{FOLDERS, HELPER, LEADER, Site, TASK, wait_until};

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority() -> Authority {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

/// Gives a server a new key, and a certificate that ends with `last_year`.
fn issue(site: &Site, folder: &str, authority: &Authority, last_year: i32) {
    issue_for(site, &format!("{folder}/tls"), &["127.0.0.1"], authority, last_year);
}

fn issue_for(site: &Site, stem: &str, names: &[&str], authority: &Authority, last_year: i32) {
    let names = Vec::from_iter(names.iter().map(|name| name.to_string()));
    let (mut parameters, key) = (CertificateParams::new(names).unwrap(), KeyPair::generate().unwrap());
    parameters.not_after = date_time_ymd(last_year, 12, 31);
    site.folder.write(&format!("{stem}.crt"), &parameters.signed_by(&key, authority).unwrap().pem());
    site.folder.write(&format!("{stem}.key"), &key.serialize_pem());
}

/// Puts the authority in place of the certificate in one of the server's files.
fn announce(site: &Site, folder: &str, authority: &Authority, file: &str) {
    let read = |name: &str| std::fs::read_to_string(site.folder.path(name)).unwrap();
    site.folder.write(file, &read(file).replace(&read(&format!("{folder}/tls.crt")), &authority.pem()));
}

#[test]
fn an_expired_certificate_is_called_so_and_its_renewal_needs_no_restart() {
    let (mut site, authority) = (Site::deployed(TASK), authority());
    site.start(LEADER);
    for folder in FOLDERS {
        announce(&site, folder, &authority, &format!("{folder}/card.toml"));
        issue(&site, folder, &authority, 2020);
    }
    for (party, server) in [("d/devices", LEADER), ("d/analyst", LEADER), ("d/leader", HELPER)] {
        site.run(&["trust", party, FOLDERS[server]]).stdout();
    }
    site.start(HELPER);
    let assert_expired = |server: usize| {
        let place = format!("the certificate of the {} at https://{}", &FOLDERS[server][2..], site.address(server));
        let ran = site.query("SELECT SUM(v) FROM readings");
        ran.assert_refused(&format!("{place} expired on Thu, 31 Dec 2020 00:00:00 GMT (certificate-expired)"));
    };
    assert_expired(LEADER);
    issue(&site, FOLDERS[LEADER], &authority, 4000);
    assert_expired(HELPER);
    issue(&site, FOLDERS[HELPER], &authority, 4000);
    wait_until(|| site.metric(LEADER, "helper_up") == 1);

    // Half of the next renewal.
    site.folder.write("d/leader/tls.key", &KeyPair::generate().unwrap().serialize_pem());
    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    assert_eq!(site.total(), "1,1");
}

#[test]
fn every_products_server_takes_up_a_renewal() {
    let authority = authority();
    for site in Site::of_each_product() {
        let address = site.address(LEADER).parse().unwrap();
        let fault = || {
            let connection = Connection::new(Role::Leader, &address, &authority.pem(), None).unwrap();
            connection.call(routes::HEALTH, &[]).err().map(|refusal| refusal.reason())
        };
        assert_eq!(fault(), Some(Reason::NoRoute));
        issue(&site, &site.served[LEADER], &authority, 2020);
        assert_eq!(fault(), Some(Reason::CertificateExpired));
        issue(&site, &site.served[LEADER], &authority, 4000);
        assert_eq!(fault(), None);
    }
}

#[test]
fn a_public_certificate_serves_its_own_name_and_no_other() {
    let (site, authority) = (Site::running(TASK), authority());
    let fault = || {
        let address = format!("localhost:{}", site.ports[LEADER]).parse().unwrap();
        let connection = Connection::new(Role::Leader, &address, &authority.pem(), None).unwrap();
        connection.call(routes::HEALTH, &[]).err().map(|refusal| refusal.reason())
    };
    let public = format!("{}/public", FOLDERS[LEADER]);
    issue_for(&site, &public, &["app.example"], &authority, 4000);
    assert_eq!(fault(), Some(Reason::NoRoute));
    issue_for(&site, &public, &["localhost", "127.0.0.1"], &authority, 2020);
    assert_eq!(fault(), Some(Reason::CertificateExpired));
    issue_for(&site, &public, &["localhost", "127.0.0.1"], &authority, 4000);
    assert_eq!(fault(), None);

    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    assert_eq!(site.total(), "1,1");
}
