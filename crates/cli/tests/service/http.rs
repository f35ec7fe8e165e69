//! The routes, their refusals and their limits, in plain HTTP on loopback.

use std::cell::RefCell;
use std::net::TcpStream;
use std::time::Duration;

use veilsum_common::{Error, Reason, Route, Silent, Transport};
use veilsum_core::codec::Decode;
use veilsum_folder::Folder;
use veilsum_protocol::{Outcome, Receipt, routes};
use veilsum_tabular::Source;

use crate::service::site::{HELPER, LEADER, Site, TASK};

/// The batch that an upload of `rows` sends, caught on its way to the leader.
pub(crate) fn catch_batch(site: &Site, rows: &str) -> Vec<u8> {
    struct Catching<T>(T, RefCell<Vec<u8>>);

    impl<T: Transport> Transport for Catching<T> {
        fn call(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
            if route != routes::UPLOADS {
                return self.0.call(route, body);
            }
            self.1.replace(body.to_vec());
            Err(Reason::TryAgain.into())
        }
    }

    let folder = Folder::open(&site.folder.path("d/devices")).unwrap();
    let leader = Catching(veilsum_client::connect(&folder, Duration::ZERO).unwrap(), RefCell::default());
    let file = Source::from_bytes("rows.csv", format!("id,day,kind,v\n{rows}").into_bytes());
    veilsum_client::upload(&folder, &leader, &[file], None, None, &Silent).unwrap();
    leader.1.take()
}

#[test]
fn each_kind_of_bad_upload_has_its_own_refusal() {
    let mut site = Site::empty(TASK);
    let leader = format!("http://{}", site.address(LEADER));
    site.run(&["deploy", "task.toml", "--dir", "d", "--leader", &leader, "--helper", &site.address(HELPER)]).stdout();
    site.start(HELPER);
    site.start(LEADER);
    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    let batch = catch_batch(&site, "a,2024-01-02,x,2\n");

    let post = |batch: &[u8]| site.post(LEADER, "/v1/uploads", batch);
    let outcome = |batch: &[u8]| Receipt::decode(&post(batch).body).unwrap().outcomes[0];
    let changed = |position: usize| [&batch[..position], &[!batch[position]], &batch[position + 1..]].concat();
    assert_eq!(outcome(&changed(batch.len() - 34)), Outcome::Refused(Reason::Tampered));
    assert_eq!(post(&changed(2)).problem(), (400, "other-task".into()));
    assert_eq!(post(&batch[..batch.len() - 1]).problem(), (400, "truncated".into()));
    assert_eq!(post(b"id,day,v\n").problem(), (400, "malformed".into()));
    let cut_off = b"POST /v1/uploads HTTP/1.1\r\ncontent-length: 99\r\n\r\nB\x01";
    assert_eq!(site.send(LEADER, cut_off).problem(), (400, "truncated".into()));
    assert_eq!(site.post(LEADER, "/v1/queries", &batch).problem(), (401, "bad-credential".into()));
    assert_eq!(site.post(HELPER, "/v1/peer/log", &batch).problem(), (401, "bad-credential".into()));

    assert!(matches!(outcome(&batch), Outcome::Accepted | Outcome::Received));
    assert_eq!(site.total(), "3,2");
    assert_eq!(outcome(&batch), Outcome::Refused(Reason::Replay));
}

#[test]
fn the_openapi_document_lists_the_routes_and_the_refusals() {
    let site = Site::running(TASK);
    let documents: [serde_json::Value; 2] =
        [LEADER, HELPER].map(|server| serde_json::from_slice(&site.get(server, "/openapi.json").body).unwrap());
    assert!(documents[LEADER]["paths"]["/v1/uploads"].is_object());
    assert!(documents[HELPER]["paths"]["/v1/peer/log"].is_object());
    for (path, methods) in documents.iter().flat_map(|document| document["paths"].as_object().unwrap()) {
        for server in [LEADER, HELPER] {
            let (get, post) = (site.get(server, path), site.post(server, path, &[]));
            let (right, wrong) = if methods["get"].is_object() { (get, post) } else { (post, get) };
            if documents[server]["paths"][path].is_object() {
                assert!([200, 400, 401].contains(&right.status), "{path}: {right:?}");
                assert_eq!(wrong.problem(), (405, "wrong-method".into()));
            } else {
                assert_eq!(right.problem(), (404, "no-route".into()));
            }
        }
    }
    let types: Vec<String> =
        Reason::ALL.iter().map(|reason| format!("urn:veilsum:problem:{}", reason.slug())).collect();
    let problem = &documents[LEADER]["components"]["schemas"]["Problem"];
    assert_eq!(problem["properties"]["type"]["enum"], serde_json::json!(types));
}

#[test]
fn every_products_metrics_need_the_token() {
    for site in Site::of_each_product() {
        assert_eq!(site.get(LEADER, "/metrics").problem(), (401, "bad-credential".into()));
        assert_eq!(site.metric(LEADER, "ready"), 1);
    }
}

#[test]
fn the_operators_routes_need_the_token_on_loopback_too() {
    let site = Site::running(TASK);
    for server in [LEADER, HELPER] {
        for refused in
            [site.get(server, "/metrics"), site.get(server, "/v1/status"), site.post(server, "/v1/cancel", b"1")]
        {
            assert_eq!(refused.problem(), (401, "bad-credential".into()));
        }
        assert!(site.as_operator(server, "GET /metrics").text().contains("\nveilsum_readings 0\n"));
    }
}

#[test]
fn requests_past_a_limit_are_refused_and_the_server_goes_on() {
    let mut site = Site::deployed(TASK);
    let settings = std::fs::read_to_string(site.folder.path("d/leader/settings.toml")).unwrap();
    let settings =
        settings.replace("connections = 900", "connections = 8").replace("backlog_mib = 4096", "backlog_mib = 0");
    site.folder.write("d/leader/settings.toml", &settings);
    site.start(LEADER);

    let too_large = (413, "too-large".to_owned());
    assert_eq!(
        site.send(LEADER, b"POST /v1/uploads HTTP/1.1\r\ncontent-length: 99999999999\r\n\r\n").problem(),
        too_large
    );
    assert_eq!(site.post(LEADER, "/v1/queries", &vec![0; 3 << 20]).problem(), too_large);
    let chunks = [&b"100000\r\n"[..], &[0; 1 << 20], b"\r\n"].concat().repeat(5);
    let endless = [&b"POST /v1/uploads HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n"[..], &chunks].concat();
    assert_eq!(site.send(LEADER, &endless).problem(), too_large);

    let mut idle = Vec::new();
    let mut with_one_more = |_| {
        idle.push(TcpStream::connect(site.address(LEADER)).unwrap());
        Some(site.get(LEADER, "/healthz")).filter(|response| response.status != 200)
    };
    let refused = (0..20).find_map(&mut with_one_more).unwrap();
    assert!(refused.problem() == (429, "busy".into()) && refused.head.contains("retry-after: 1"), "{refused:?}");
    drop(idle);

    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    site.upload("a,2024-01-02,x,2\n", &["--retry-for", "0s"]).assert_refused("(busy)");
    site.start(HELPER);
    site.upload("", &[]).stdout();
    assert_eq!(site.total(), "3,2");
}
