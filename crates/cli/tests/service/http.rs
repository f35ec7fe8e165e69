//! The routes, their refusals and their limits, in plain HTTP on loopback.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};

use veilsum_protocol::{Outcome, Reason, Receipt};

use crate::site::{HELPER, LEADER, Process, Site, TASK};

/// The batch that `upload` sends for `rows`, caught by standing in for the leader.
fn catch_batch(site: &mut Site, rows: &str) -> Vec<u8> {
    site.stop(LEADER);
    let listener = TcpListener::bind(site.address(LEADER)).unwrap();
    site.folder.write("rows.csv", &format!("id,day,kind,v\n{rows}"));
    let uploader = Process(site.folder.command(&["upload", "d/devices", "rows.csv"]).spawn().unwrap());
    let mut request = BufReader::new(listener.accept().unwrap().0);
    let head: Vec<String> = request.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let mut body =
        vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap()];
    request.read_exact(&mut body).unwrap();
    drop((uploader, request, listener));
    site.start(LEADER);
    body
}

#[test]
fn each_kind_of_bad_upload_has_its_own_refusal() {
    let mut site = Site::empty(TASK);
    let leader = format!("http://{}", site.address(LEADER));
    site.run(&["deploy", "task.toml", "--dir", "d", "--leader", &leader, "--helper", &site.address(HELPER)]).stdout();
    site.start(HELPER);
    site.start(LEADER);
    site.upload("a,2024-01-01,x,1\n", &[]).stdout();
    let batch = catch_batch(&mut site, "a,2024-01-02,x,2\n");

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
    let document: serde_json::Value = serde_json::from_slice(&site.get(LEADER, "/openapi.json").body).unwrap();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let (method, operation) = methods.as_object().unwrap().iter().next().unwrap();
        for (server, name) in [(LEADER, "leader"), (HELPER, "helper")] {
            let (get, post) = (site.get(server, path), site.post(server, path, &[]));
            let (right, wrong) = if method == "get" { (get, post) } else { (post, get) };
            if operation["tags"][0] == name || operation["tags"][0] == "both" {
                assert!([200, 400, 401].contains(&right.status), "{path}: {right:?}");
                assert_eq!(wrong.problem(), (405, "wrong-method".into()));
            } else {
                assert_eq!(right.problem(), (404, "no-route".into()));
            }
        }
    }
    let types: Vec<String> =
        Reason::ALL.iter().map(|reason| format!("urn:veilsum:problem:{}", reason.slug())).collect();
    assert_eq!(document["components"]["schemas"]["Problem"]["properties"]["type"]["enum"], serde_json::json!(types));
    assert_eq!(site.get(LEADER, "/v1/status").problem(), (401, "bad-credential".into()));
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
