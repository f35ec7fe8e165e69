//! A group that uses drand, at the time of a published round, with a relay on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use veilsum_common::{Error, Route, Transport};
use veilsum_core::Secret;
use veilsum_core::codec::Encode;
use veilsum_psa::{Members, Signer, beacon};
use veilsum_store::{Memory, Sqlite};
use veilsum_sum::{Drand, *};

const ROUND_123: &str =
    "b75c69d0b72a5d906e854e808ba7e2accb1542ac355ae486d591aa9d43765482e26cd02df835d3546d23c4b13e0dfc92";
const ROUND_1000: &str =
    "b44679b9a59af2ec876b1a6b1ad52ea9b1615fc3982b19576350f93447cb1125e342b73a8dd2bacbe47e4b6b63ed5e39";

fn reply(round: u64, signature: &str) -> String {
    format!(r#"{{"round":{round},"randomness":"00","signature":"{signature}"}}"#)
}

/// Serves round 1000 at its path, and nothing else.
fn relay(body: String) -> Drand {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let is_right = head[0]
                .starts_with("GET /52db9ba70e0cc0f6eaf7803dd07447a1f5477735fd3f661792ba94600c84e971/public/1000 ");
            let status = if is_right { "200 OK" } else { "404 Not Found" };
            write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    Drand::new(&url, Duration::ZERO).unwrap()
}

struct At<'a>(&'a Aggregator, i64);

impl Transport for At<'_> {
    fn call(&self, _: Route, body: &[u8]) -> Result<Vec<u8>, Error> {
        self.0.handle(body, self.1)
    }
}

#[test]
fn parties_wait_for_the_round_verify_it_and_later_erase_their_keys() {
    let group =
        "name = 't'\nscheme = 'pairwise'\nparties = ['a', 'b', 'c']\nlength = 1\nrange = [0, 99]\nbeacon = 'drand'";
    let (charter, signer) = (Charter::parse(group).unwrap(), |number: u8| Signer::new(&Secret::new([number; 32])));
    let members = Members::new(charter.group(), &[0, 1, 2].map(|number| signer(number).public_key())).unwrap();
    let (folder, due) = (tempfile::tempdir().unwrap(), beacon::due(1000) as i64 * 1_000_000);
    let (start, path) = (due - 73_000_000, |name: &str| folder.path().join(name));
    let aggregator = Aggregator::open(&charter, &members, Box::new(Memory::default()), start).unwrap();
    let mut parties = [0, 1, 2].map(|number| {
        let store = Box::new(Sqlite::open(&path(&format!("{number}.db"))).unwrap());
        Participant::open(&charter, &members, signer(number), &Checked::default(), store).unwrap()
    });
    let mut step = |party: usize, now: i64, relay: &Drand| {
        let (way, clock) = (At(&aggregator, now), || now);
        let around = Surroundings::new(&way, Some(relay), &clock);
        parties[party]
            .step(Some(("a", &[10 + party as i64])), around, &mut getrandom::SysRng)
            .map_err(|error| error.to_string())
    };
    let (honest, file) =
        (relay(reply(1000, ROUND_1000)), Drand::new(path("round.json").to_str().unwrap(), Duration::ZERO).unwrap());
    for expected in
        [RoundStatus::Took(Step::Offer), RoundStatus::Took(Step::Endorse), RoundStatus::Waiting(Step::Greet)]
    {
        assert!((0..3).all(|party| step(party, start, &honest) == Ok(expected.clone())));
    }

    assert!(
        step(0, due, &relay(reply(1000, ROUND_123))).unwrap_err().contains("not that of drand quicknet for round 1000")
    );
    assert!(step(0, due, &relay(reply(123, ROUND_123))).unwrap_err().contains("it sent round 123"));
    assert!(step(0, due, &relay("<html>".into())).unwrap_err().contains("check --relay"));
    assert_eq!(step(1, due, &file), Ok(RoundStatus::Waiting(Step::Greet)));
    std::fs::write(path("round.json"), reply(1000, ROUND_1000)).unwrap();
    for expected in [Step::Greet, Step::Link, Step::Send] {
        assert_eq!(
            [(0, &honest), (1, &file), (2, &honest)].map(|(party, relay)| step(party, due, relay).unwrap()),
            [(); 3].map(|()| RoundStatus::Took(expected))
        );
    }
    let outcomes = aggregator.outcomes(&Page::new(0, None).encode(), due).unwrap();
    assert_eq!(Page::read_reply(&outcomes).unwrap()[0].totals, [33]);

    // The second of a party's two keys follows that neighbour's position and a flag, and comes before one spent label.
    let files = || ["0.db", "0.db-wal"].map(|name| std::fs::read(path(name)).unwrap()).concat();
    let before = files();
    let pair_key = before
        .windows(41)
        .find(|bytes| {
            bytes.starts_with(&[2, 0, 0, 0, 1])
                && bytes.ends_with(&[1, 0, 0, 0])
                && bytes[5..37].iter().filter(|&&byte| byte == 0).count() < 6
        })
        .unwrap();
    assert!(matches!(step(0, due + charter.epoch, &honest), Ok(RoundStatus::Closed(_))));
    assert!(!files().windows(32).any(|bytes| bytes == &pair_key[5..37]));
}
