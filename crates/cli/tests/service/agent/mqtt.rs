//! `veilsum agent` behind a real broker. The tests that are ignored need `mosquitto` and its clients on the `PATH`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use veilsum_core::codec::Decode;
use veilsum_protocol::{Batch, Statement, routes};

use super::{Running, line, summing};
use crate::service::site::{HELPER, LEADER, Process, Site, free_port, wait_until};

const EACH: &str = "measures.v.repeats = 'each'\ndevices = 'verified'";

struct Mosquitto {
    _process: Process,
    port: u16,
}

impl Mosquitto {
    fn start(site: &Site, port: u16, settings: &str) -> Mosquitto {
        // As root it would change to a user who cannot read the folder.
        let common = format!("user root\nmax_queued_messages 0\nlistener {port} 127.0.0.1\n");
        site.folder.write("mosquitto.conf", &(common + settings));
        let mut command = Command::new("mosquitto");
        command.args(["-c", "mosquitto.conf"]).current_dir(site.folder.path(".")).stderr(Stdio::null());
        command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
        let process = Process(command.spawn().expect("mosquitto is installed"));
        wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Mosquitto { _process: process, port }
    }

    fn open(site: &Site) -> Mosquitto {
        Mosquitto::start(site, free_port(), "allow_anonymous true\n")
    }

    /// Returns once the broker has acknowledged the input: each line with `-l`, or all as one message with `-s`.
    fn publish(&self, topic: &str, input: &str, more: &[&str]) {
        let mut command = Command::new("mosquitto_pub");
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-q", "1", "-t", topic]).args(more);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        assert!(child.wait().unwrap().success());
    }
}

fn subscribed<'a>(site: &'a Site, port: u16, topic: &str) -> Running<'a> {
    let mut agent =
        site.run_agent(site.agent_command(&["--mqtt", &format!("mqtt://127.0.0.1:{port}"), "--topic", topic]));
    agent.wait_for("subscribed", 1);
    agent
}

/// Waits until the agent has read all that was published before, and returns its summary.
fn drain(mut agent: Running<'_>, broker: &Mosquitto, topic: &str) -> String {
    broker.publish(topic, "the end", &["-s"]);
    agent.wait_for("not one JSON object", 1);
    let site = agent.site;
    let summary = agent.stop();
    site.run(&["upload", "d/devices"]).stdout();
    summary
}

/// Passes connections on to `port`. `forward` takes each from the client's side to the server's.
fn proxy(port: u16, forward: impl Fn(&TcpStream, &TcpStream) -> std::io::Result<()> + Send + Sync + 'static) -> u16 {
    let (listener, forward) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(forward));
    let own = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (Ok(server), forward) = (TcpStream::connect(("127.0.0.1", port)), Arc::clone(&forward)) else {
                continue;
            };
            std::thread::spawn(move || {
                std::thread::scope(|scope| {
                    scope.spawn(|| (std::io::copy(&mut &server, &mut &client), client.shutdown(Shutdown::Both)));
                    _ = (forward(&client, &server), server.shutdown(Shutdown::Both));
                });
            });
        }
    });
    own
}

/// A deployment whose gateway reaches the leader through a proxy, and the bodies of the uploads that pass it.
fn tapped(task: &str) -> (Site, Arc<Mutex<Vec<Vec<u8>>>>) {
    let (mut site, uploads) = (Site::empty(task), Arc::new(Mutex::new(Vec::new())));
    let (leader, seen) = (format!("http://{}", site.address(LEADER)), Arc::clone(&uploads));
    site.run(&["deploy", "task.toml", "--dir", "d", "--leader", &leader, "--helper", &site.address(HELPER)]).stdout();
    let port = proxy(site.ports[LEADER], move |client, mut server| {
        let mut requests = BufReader::new(client);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if requests.read_line(&mut head)? == 0 {
                    return Ok(());
                }
            }
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            requests.read_exact(&mut body)?;
            seen.lock().unwrap().extend(head.contains(routes::UPLOADS.path).then(|| body.clone()));
            server.write_all(&[head.as_bytes(), &body].concat())?;
        }
    });
    let trust = std::fs::read_to_string(site.folder.path("d/devices/trust.toml")).unwrap();
    site.folder.write("d/devices/trust.toml", &trust.replace(&leader, &format!("http://127.0.0.1:{port}")));
    site.start(HELPER);
    site.start(LEADER);
    (site, uploads)
}

/// Checks that each mask has one ciphertext, and returns the highest generation.
fn assert_no_mask_serves_two_values(uploads: &[Vec<u8>]) -> u32 {
    let mut ciphertexts = HashMap::new();
    for entry in uploads.iter().flat_map(|body| Batch::decode(body).unwrap().entries) {
        let Statement::Upload(upload) = Statement::decode(&entry.statement).unwrap() else { continue };
        assert!(entry.evidence.is_some());
        for run in &upload.runs {
            for (round, words) in run.rounds().zip(run.ciphertexts.chunks(run.width.into())) {
                let mask = (upload.enrolment, run.measure, round, run.generation);
                assert_eq!(ciphertexts.entry(mask).or_insert_with(|| words.to_vec()), words, "{mask:?}");
            }
        }
    }
    ciphertexts.keys().map(|&(.., generation)| generation).max().unwrap()
}

#[test]
#[ignore = "needs mosquitto"]
fn every_reading_counts_once_however_the_agent_is_killed() {
    let seed = std::env::var("VEILSUM_FIRST_HISTORY").map_or(0, |seed| seed.parse().unwrap());
    let ((site, uploads), mut rng) = (tapped(&summing(EACH)), ChaCha8Rng::seed_from_u64(seed));
    let (broker, mut totals) = (Mosquitto::open(&site), [0; 3]);
    for _ in 0..25 {
        let agent = subscribed(&site, broker.port, "meters/#");
        // Few events differ, so nothing but the broker's id tells a second delivery from a second event.
        let mut event = || {
            let (day, value) = (rng.random_range(0..3), rng.random_range(1..3));
            totals[day] += value;
            line(["a", "b", "c", "d"][rng.random_range(0..4)], &format!("0{}", day + 1), value)
        };
        let lines = String::from_iter(std::iter::repeat_with(&mut event).take(300));
        // It dies while it records, or about when it encrypts, or as soon as an upload has left.
        let (moment, delay, before) = (rng.random_range(0..3), rng.random_range(0..150), uploads.lock().unwrap().len());
        std::thread::scope(|scope| {
            scope.spawn(|| broker.publish("meters/all", &lines, &["-l"]));
            match moment {
                0 => std::thread::sleep(Duration::from_millis(delay)),
                1 => std::thread::sleep(Duration::from_millis(1100 + 2 * delay)),
                _ => wait_until(|| uploads.lock().unwrap().len() > before),
            }
            drop(agent);
        });
    }
    drain(subscribed(&site, broker.port, "meters/#"), &broker, "meters/all");
    assert_eq!(site.sums(), format!("1,{} 2,{} 3,{}", totals[0], totals[1], totals[2]), "seed {seed}");
    assert!(assert_no_mask_serves_two_values(&uploads.lock().unwrap()) > 0);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_message_whose_acknowledgement_is_lost_counts_once() {
    let site = Site::running(&summing(EACH));
    let (broker, is_cut) = (Mosquitto::open(&site), Arc::new(AtomicBool::new(false)));
    let cut = Arc::clone(&is_cut);
    let port = proxy(broker.port, move |mut client, mut server| {
        let mut bytes = [0; 1024];
        while let read @ 1.. = client.read(&mut bytes)? {
            server.write_all(if cut.load(Ordering::SeqCst) { &[] } else { &bytes[..read] })?;
        }
        Ok(())
    });
    let mut agent = subscribed(&site, port, "t");
    is_cut.store(true, Ordering::SeqCst);
    broker.publish("t", &line("a", "01", 1).repeat(3), &["-s"]);
    broker.publish("t", &line("a", "01", 1).repeat(3), &["-s"]);
    broker.publish("t", &line("z", "02", 1).replace("\"x\"", "\"no kind\""), &["-s"]);
    agent.wait_for("is not one of", 1);
    // The erasure gets its turn only between transactions.
    site.run(&["erase", "d/devices", "--stream", "nobody"]).assert_refused("has not been enrolled");
    drop(agent);
    broker.publish("t", &line("a", "01", 1).repeat(3), &["-s"]);
    let summary = drain(subscribed(&site, broker.port, "t"), &broker, "t");
    assert!(summary.starts_with("lines: 4 read, 1 refused, 3 delivered again"), "{summary}");
    assert_eq!(site.sums(), "1,9");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_message_that_does_not_reach_the_disk_is_not_acknowledged() {
    let site = Site::running(&summing(EACH));
    let broker = Mosquitto::open(&site);
    subscribed(&site, broker.port, "t").stop();
    for _ in 0..20 {
        broker.publish("t", &line("a", "01", 1).repeat(1000), &["-s"]);
    }
    let url = format!("mqtt://127.0.0.1:{}", broker.port);
    let mut command = site.on_a_small_disk(600, &["agent", "d/devices", "--mqtt", &url, "--topic", "t"]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    Process(command.spawn().unwrap()).finish().assert_refused("disk I/O error");
    drain(subscribed(&site, broker.port, "t"), &broker, "t");
    assert_eq!(site.sums(), "1,20000");
}

#[test]
#[ignore = "needs mosquitto"]
fn retained_long_and_stray_messages_and_a_broker_that_restarts() {
    let site = Site::running(&summing(EACH));
    let broker = Mosquitto::open(&site);
    broker.publish("m/before", &line("a", "01", 1), &["-s", "-r"]);
    let mut agent = subscribed(&site, broker.port, "m/+");
    broker.publish("m/during", &line("a", "02", 2).replace(", ", ",\n  "), &["-s", "-r"]);
    broker.publish("m/long", &line("a", "03", format!("4, \"pad\": \"{}\"", "x".repeat(3 << 20))), &["-s"]);
    agent.wait_for("the message is longer than", 1);
    drain(agent, &broker, "m/end");
    drain(subscribed(&site, broker.port, "m/+"), &broker, "m/end");

    let mut agent = subscribed(&site, broker.port, "n");
    broker.publish("m/earlier", &line("a", "03", 8), &["-s"]);
    agent.wait_for("for an earlier --topic", 1);
    let port = broker.port;
    drop(broker);
    let broker = Mosquitto::start(&site, port, "allow_anonymous true\n");
    agent.wait_for("subscribed", 2);
    agent.wait_for("the broker had no session", 1);
    broker.publish("n", &line("a", "04", 16), &["-s"]);
    drain(agent, &broker, "n");
    assert_eq!(site.sums(), "1,1 2,2 4,16");
}

#[test]
#[ignore = "needs mosquitto"]
fn tls_and_a_password_are_checked() {
    let site = Site::running(&summing(""));
    for name in ["other", "ca"] {
        let (mut parameters, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, name);
        let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
        site.folder.write(&format!("{name}.pem"), &authority.pem());
        site.folder.write("broker.crt", &certificate.pem());
        site.folder.write("broker.key", &key.serialize_pem());
    }
    let mut add_user = Command::new("mosquitto_passwd");
    assert!(
        add_user
            .args(["-c", "-b"])
            .arg(site.folder.path("users"))
            .args(["pi", "open sesame"])
            .status()
            .unwrap()
            .success()
    );
    let broker = Mosquitto::start(&site, free_port(), "certfile broker.crt\nkeyfile broker.key\npassword_file users\n");
    let url = format!("mqtts://127.0.0.1:{}", broker.port);
    let command = |more: &[&str], password: &str| {
        let mut command = site.agent_command(&[&["--mqtt", &url, "--topic", "t", "--user", "pi"], more].concat());
        command.env("VEILSUM_MQTT_PASSWORD", password);
        command
    };
    for (more, password, cause) in [
        (["--ca-file", "ca.pem"], "shut sesame", "refuses the user or the password"),
        (["--ca-file", "other.pem"], "open sesame", "UnknownIssuer"),
    ] {
        let ran = Process(command(&more, password).spawn().unwrap()).finish();
        ran.assert_refused(cause);
        assert!(!ran.stderr.contains("sesame"));
    }
    site.folder.write("password", "open sesame\n");
    let authority = site.folder.path("ca.pem");
    for (more, password, day) in [(&[][..], "open sesame", "01"), (&["--password-file", "password"], "", "02")] {
        let mut agent = site.run_agent(command(&[&["--ca-file", "ca.pem"], more].concat(), password));
        agent.wait_for("subscribed", 1);
        broker.publish(
            "t",
            &line("a", day, 1),
            &["-s", "-u", "pi", "-P", "open sesame", "--cafile", authority.to_str().unwrap()],
        );
        agent.wait_for("1 row accepted", 1);
        agent.stop();
    }
    assert_eq!(site.sums(), "1,1 2,1");
}

/// Each is refused before the folder is claimed or any connection is made.
#[test]
fn unsafe_or_unusable_options_are_refused() {
    let site = Site::deployed(&summing(""));
    site.folder.write("password", "sesame");
    for (options, cause) in [
        ("mqtt://broker.invalid --topic t --user pi --password-file password", "in the clear"),
        ("mqtt://pi:sesame@127.0.0.1 --topic t", "has a user or a password in it"),
        ("127.0.0.1:1 --topic t", "not the URL of a broker"),
        ("mqtt://127.0.0.1:1/t --topic t", "not the URL of a broker"),
        ("mqtt://127.0.0.1:99999 --topic t", "not the URL of a broker"),
        ("mqtt://127.0.0.1:1 --topic t/#/u", "is not a topic"),
        ("mqtt://127.0.0.1:1 --topic t/+/v --topic t/u/#", "overlap"),
        ("mqtt://127.0.0.1:1 --topic t --ca-file password", "has no TLS"),
        ("mqtts://127.0.0.1:1 --topic t --ca-file password", "has no authority's certificate"),
    ] {
        // The missing file would end an agent that a check had let through.
        let ran =
            site.feed("", &Vec::from_iter(["--streams", "missing", "--mqtt"].into_iter().chain(options.split(' '))));
        ran.assert_refused(cause);
        assert!(!ran.stderr.contains("sesame"));
    }
    site.feed("", &["--mqtt", "mqtt://127.0.0.1:1"]).assert_misused("--topic");
}
