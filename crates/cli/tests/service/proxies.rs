//! What a proxy may answer in a server's place.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use veilsum_common::{Error, Reason, Transport};
use veilsum_folder::{Folder, Party};
use veilsum_http::Connection;
use veilsum_protocol::routes;

use crate::service::site::{HELPER, LEADER, Process, Site, TASK};

/// Stands in for the leader, answers each request's head with `response`, and closes without reading the body.
fn refusal(response: &str, body: &[u8]) -> Error {
    let (site, listener) = (Site::empty(TASK), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    let folder = Folder::create(&site.folder.path("d"), TASK, Party::Leader, "leader", Some(&address), &[]).unwrap();
    let response = format!("HTTP/1.1 {response}\r\ncontent-length: 6\r\nconnection: close\r\n\r\n<html>");
    std::thread::spawn(move || {
        for mut socket in listener.incoming().map(Result::unwrap) {
            BufReader::new(&socket).lines().map(Result::unwrap).find(String::is_empty);
            socket.write_all(response.as_bytes()).unwrap();
        }
    });
    let certificate = folder.card().unwrap().server.unwrap().certificate;
    let connection = Connection::new(folder.role().unwrap(), &address, &certificate, None).unwrap();
    connection.call(routes::UPLOADS, body).unwrap_err()
}

#[test]
fn a_proxys_own_failures_are_temporary() {
    for status in [408, 429, 500, 502, 503, 504, 507, 522] {
        assert!(refusal(&format!("{status} No"), &[]).reason().is_temporary(), "{status}");
    }
    for status in [301, 403, 404, 501] {
        assert_eq!(refusal(&format!("{status} No"), &[]).reason(), Reason::NoRoute);
    }
}

#[test]
fn a_proxys_413_is_heard_even_if_it_closes_during_the_body() {
    for bytes in [10, 32 << 20] {
        assert_eq!(refusal("413 Request Entity Too Large", &vec![0; bytes]).reason(), Reason::TooLarge);
    }
}

#[test]
fn retry_after_is_seconds_or_a_date_by_the_senders_clock() {
    let wait = |value: &str| {
        refusal(&format!("503 No\r\ndate: Sun, 06 Nov 1994 08:49:30 GMT\r\nretry-after: {value}"), &[]).retry_after()
    };
    for value in ["7", "Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"] {
        assert_eq!(wait(value), Some(Duration::from_secs(7)), "{value}");
    }
    assert_eq!([wait("Sun, 06 Nov 1994 08:00:00 GMT"), wait("soon")], [None; 2]);
    let undated = refusal("503 No\r\nretry-after: Fri, 31 Dec 9999 23:59:59 GMT", &[]);
    assert!(undated.retry_after() > Some(Duration::from_secs(1 << 30)));
}

#[test]
fn https_goes_through_https_proxy_to_the_certificate_on_the_card() {
    let mut site = Site::empty(TASK);
    let (port, proxy) = (site.ports[LEADER], TcpListener::bind("127.0.0.1:0").unwrap());
    let leader = format!("leader.invalid:{port}");
    site.run(&["deploy", "task.toml", "--dir", "d", "--leader", &leader, "--helper", &site.address(HELPER)]).stdout();
    let settings = std::fs::read_to_string(site.folder.path("d/leader/settings.toml")).unwrap();
    site.folder.write("d/leader/settings.toml", &settings.replace("0.0.0.0", "127.0.0.1"));
    site.start(LEADER);

    let url = format!("http://{}", proxy.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut near in proxy.incoming().map(Result::unwrap) {
            let head =
                Vec::from_iter(BufReader::new(&near).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
            assert_eq!(head[0], format!("CONNECT {leader} HTTP/1.1"));
            let far = TcpStream::connect(("127.0.0.1", port)).unwrap();
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    site.folder.write("rows.csv", "id,day,kind,v\na,2024-01-01,x,1\n");
    let mut upload = site.folder.command(&["upload", "d/devices", "rows.csv"]);
    let closed = format!("http://{}", site.address(HELPER));
    upload.env_clear().env("HTTPS_PROXY", url).env("HTTP_PROXY", &closed).env("ALL_PROXY", &closed);
    Process(upload.spawn().unwrap()).finish().stdout();
    assert!(site.metric(LEADER, "waiting_bytes") > 0);
}
