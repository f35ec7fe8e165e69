//! Consent in a deployment.

use veilsum_common::Reason;
use veilsum_core::Role;
use veilsum_device::gateway::{Fault, Readings, Report};
use veilsum_protocol::Inquiry;

use crate::rules::site::{Site, TASK};

fn site(consent: &str, allowed: &[&str]) -> Site {
    let mut site = Site::of_task(&format!("{TASK}measures.v.buckets = [10]\n[consent]\n{consent}"), 0);
    for role in Role::BOTH {
        allow(&mut site, role, allowed);
    }
    site
}

fn allow(site: &mut Site, role: Role, allowed: &[&str]) {
    site.servers.operate(role, |operator| operator.requests = allowed.iter().map(|&request| request.into()).collect());
}

fn send(site: &Site, stream: &str, policy: &str, re_enrol_from: Option<i64>, values: &[(i64, i64)]) -> Report {
    let attributes = &[vec![0], site.servers.task.consent().unwrap().codes(policy).unwrap()].concat();
    site.send(Readings::new(stream, attributes, &[values.to_vec()]).or_re_enrol_from(re_enrol_from))
}

fn sum(site: &Site, request: &str) -> Result<String, Reason> {
    site.ask(Inquiry::from("SELECT SUM(v), COUNT(DISTINCT stream), histogram(v) FROM readings").with_request(request))
}

#[test]
fn consent_changes_by_enrolling_again_and_survives_a_restart() {
    let mut site = site("kind = 'weight'\nmax = 2\nmax_weight = 3\nlabels = ['billing', 'study']", &["*"]);
    site.servers.operate(Role::Helper, |operator| operator.rollup_bytes = Some(0));
    site.servers.restart(Role::Helper);
    send(&site, "a", "study=3|billing=2", None, &[(1, 5), (3, 20)]);
    send(&site, "b", "billing=1", None, &[(1, 100)]);
    let again = send(&site, "a", "Billing=2|study=3", None, &[(1, 5), (2, 1), (3, 21)]);
    assert_eq!([again.repeated, again.accepted, again.rows(Fault::Changed)], [1, 1, 1]);
    assert_eq!(send(&site, "a", "billing=2", None, &[(4, 7)]).rows(Fault::OtherAttributes), 1);
    assert_eq!(send(&site, "a", "billing=2", Some(4), &[(4, 7)]).accepted, 1);

    for role in Role::BOTH {
        // A stream counts as distinct by its latest enrolment.
        assert_eq!([sum(&site, "study").unwrap(), sum(&site, "billing").unwrap()], ["78,0,2,1", "166,2,3,2"]);
        site.servers.replica(role).checkpoint(0).unwrap();
        site.servers.restart(role);
    }
    assert!(sum(&site, "study").is_ok() && site.servers.helper.replica().status().unwrap().walk_cache_bytes > 0);
}

#[test]
fn each_server_holds_an_analyst_to_the_requests_on_its_card() {
    let mut site = site("kind = 'between'\nrange = [0, 99]", &["10..20", "50"]);
    send(&site, "a", "19..51", None, &[(1, 5)]);
    let refused = ["9", "20", "49"].map(|request| sum(&site, request));
    assert_eq!(refused, [Err(Reason::Unlisted), Err(Reason::Unlisted), Err(Reason::Unlisted)]);
    for role in Role::BOTH {
        allow(&mut site, role, &[]);
        assert_eq!(sum(&site, "50"), Err(Reason::Unlisted));
        allow(&mut site, role, &["10..20", "50"]);
    }
    assert_eq!(send(&site, "a", "19..51", None, &[(2, 1)]).accepted, 1, "nothing was sealed");
    assert_eq!(["10", "19", "50"].map(|request| sum(&site, request).unwrap()), [",0,0,0", "6,1,2,0", "6,1,2,0"]);
}
