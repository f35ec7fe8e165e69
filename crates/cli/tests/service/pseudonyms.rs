//! Servers of pseudonyms, as real processes.

mod cache;

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use crate::common::{Folder, Ran};
use crate::service::site::{Process, Site, TASK, free_port, wait_until};

struct Committee {
    servers: Vec<Option<Process>>,
    addresses: Vec<String>,
    folder: Folder,
}

impl Committee {
    /// With a threshold of 2, and `live` running.
    fn new(servers: usize, live: &[usize], more: &str) -> Committee {
        let addresses: Vec<String> = (0..servers).map(|_| format!("127.0.0.1:{}", free_port())).collect();
        let deal =
            format!("oprf deal --servers {servers} --threshold 2 --dir o --address {}", addresses.join(" --address "));
        let mut committee =
            Committee { servers: (0..servers).map(|_| None).collect(), addresses, folder: Folder::new() };
        committee.run(&format!("{deal} {more}")).stdout();
        for &server in live.iter() {
            committee.start(server);
        }
        committee
    }

    fn run(&self, line: &str) -> Ran {
        self.folder.veilsum(&Vec::from_iter(line.split_whitespace()))
    }

    fn kill(&mut self, server: usize) {
        self.servers[server - 1] = None;
    }

    fn start(&mut self, server: usize) {
        self.kill(server);
        let mut command = self.folder.command(&["oprf", "serve", &format!("o/server-{server}")]);
        self.servers[server - 1] = Some(Process(command.stderr(Stdio::null()).spawn().unwrap()));
        wait_until(|| TcpStream::connect(&self.addresses[server - 1]).is_ok());
        wait_until(|| self.incoming(server).len() as u64 == self.metric(server, "faults"));
    }

    fn incoming(&self, server: usize) -> Vec<std::path::PathBuf> {
        let entries = self.folder.path(&format!("o/server-{server}/incoming")).read_dir().unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Added up over its labels.
    fn metric(&self, server: usize, name: &str) -> u64 {
        let (mut socket, mut text) = (TcpStream::connect(&self.addresses[server - 1]).unwrap(), String::new());
        let token = std::fs::read_to_string(self.folder.path(&format!("o/server-{server}/operator.token"))).unwrap();
        write!(socket, "GET /metrics HTTP/1.1\r\nauthorization: Bearer {token}\r\nconnection: close\r\n\r\n").unwrap();
        socket.read_to_string(&mut text).unwrap();
        let lines = text.lines().filter(|line| line.starts_with(&format!("veilsum_{name}")));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    /// Each id comes twice.
    fn write_ids(&self, count: usize) {
        let rows = (0..2 * count).map(|row| format!("{row},MAC{:06}\n", row % count));
        self.folder.write("ids.csv", &format!("row,id\n{}", rows.collect::<String>()));
    }

    fn pseudonymize(&self, more: &str) -> Ran {
        self.run(&format!("pseudonymize o/client ids.csv --column id --retry-for 1s {more}"))
    }
}

#[test]
fn ids_get_the_same_pseudonyms_whichever_server_is_down() {
    let households = format!("id,tariff\n{}", String::from_iter((0..5566).map(|id| format!("home-{id:06},flat\n"))));
    let mut committee = Committee::new(3, &[1, 3], "--count 5566");
    committee.folder.write("ids.csv", &households);
    let first = committee.run("pseudonymize o/client ids.csv --column id").stdout();
    committee.kill(1);
    committee.start(2);
    assert!(committee.run("pseudonymize o/client ids.csv --column id").stdout() == first);

    let cut = |text: &str| -> (BTreeSet<String>, Vec<String>) {
        let rows = text.split_inclusive('\n').skip(1).map(|line| line.split_once(',').unwrap());
        rows.map(|(id, rest)| (id.to_owned(), rest.to_owned())).unzip()
    };
    let ((_, before), (pseudonyms, after)) = (cut(&households), cut(&first));
    assert!(before == after && pseudonyms.len() == 5566 && !first.contains("home-"));
    assert_eq!([committee.metric(3, "material_spent"), committee.metric(3, "material_left")], [2 * 5566, 0]);
}

#[test]
fn running_out_is_announced_and_work_resumes_after_a_refill() {
    let committee = Committee::new(2, &[1, 2], "--count 2100");
    assert_eq!(committee.metric(1, "material_low"), 0);
    committee.write_ids(200);
    committee.pseudonymize("--out small.csv").stdout();
    committee.pseudonymize("--out small.csv").assert_refused("small.csv exists");
    assert_eq!([committee.metric(1, "material_low"), committee.metric(1, "material_left")], [1, 1900]);

    committee.write_ids(2000);
    let ran = committee.pseudonymize("--out all.csv");
    ran.assert_refused("no `tables` material left");
    assert!(ran.stderr.contains("1,900 of 2,000 values are saved") && !committee.folder.path("all.csv").exists());
    committee.run("oprf refill o/dealer --dir o --count 100").stdout();
    let ran = committee.pseudonymize("");
    assert!(ran.stderr.contains("4,000 cells, with 2,000 distinct values, 1,900 of them saved"), "{ran:?}");
    let small = std::fs::read_to_string(committee.folder.path("small.csv")).unwrap();
    assert!(small.lines().take(201).eq(ran.stdout().lines().take(201)));
    // Nothing stays saved once the work is done.
    assert!(!committee.pseudonymize("").stderr.contains("saved"));

    committee.run("oprf refill o/dealer --dir o --count 2 --backend lwe").stdout();
    committee.write_ids(2);
    assert!(committee.pseudonymize("--backend lwe").stdout().lines().take(3).eq(small.lines().take(3)));
}

#[test]
fn a_server_does_not_start_without_the_database_that_has_spent_its_material() {
    let mut committee = Committee::new(2, &[1, 2], "--count 10");
    committee.write_ids(3);
    committee.pseudonymize("").stdout();
    assert_eq!(committee.metric(1, "material_spent"), 3);
    committee.kill(1);
    for file in ["veilsum.db", "veilsum.db-wal", "veilsum.db-shm"] {
        _ = std::fs::remove_file(committee.folder.path(&format!("o/server-1/{file}")));
    }
    committee.run("oprf serve o/server-1").assert_refused("never restore it");
}

#[test]
fn servers_that_are_put_back_from_copies_are_refused_until_they_start_afresh() {
    let mut committee = Committee::new(2, &[], "--count 10");
    let shell = |committee: &Committee, script: &str| {
        let status = Command::new("sh").args(["-ec", script]).current_dir(committee.folder.path("o")).status();
        assert!(status.unwrap().success());
    };
    shell(&committee, "mkdir copies; cp -a server-* copies");
    let restart_after = |committee: &mut Committee, script: &str| {
        committee.servers.fill_with(|| None);
        shell(committee, script);
        for server in [1, 2] {
            committee.start(server);
        }
    };
    restart_after(&mut committee, ":");
    committee.write_ids(3);
    let first = committee.pseudonymize("").stdout();

    restart_after(&mut committee, "rm -r server-*; cp -a copies/* .");
    committee
        .pseudonymize("")
        .assert_refused("server 1 and server 2 offered material that this client has already spent");
    assert_eq!([1, 2].map(|server| committee.metric(server, "material_left")), [10, 10]);

    restart_after(&mut committee, "rm -f server-*/veilsum.db* server-*/spent.toml server-*/incoming/*.lot");
    committee.run("oprf refill o/dealer --dir o --count 3").stdout();
    assert_eq!(committee.pseudonymize("").stdout(), first);
}

#[test]
fn pseudonyms_are_not_pseudonymised_again() {
    let committee = Committee::new(2, &[1, 2], "--count 10");
    committee.write_ids(2);
    let once = committee.pseudonymize("").stdout();
    for file in [once.clone(), once.to_uppercase(), format!("{once}9,MAC000009\n")] {
        committee.folder.write("ids.csv", &file);
        committee.pseudonymize("--out twice.csv").assert_refused("pseudonyms among them already: 2 of");
    }
    assert!(!committee.folder.path("twice.csv").exists() && committee.metric(1, "material_spent") == 2);
    assert!(committee.pseudonymize("--look-alike-ids").stdout().lines().skip(1).all(|line| !once.contains(line)));
}

#[test]
fn kill_9_in_mid_batch_gives_no_material_back_even_if_it_is_delivered_again() {
    let mut committee = Committee::new(2, &[], "--count 8192");
    let copies = [1, 2].map(|server| committee.incoming(server)).concat();
    let copies: Vec<_> = copies.iter().map(|path| (path, std::fs::read(path).unwrap())).collect();
    for server in 1..=2 {
        committee.start(server);
    }
    committee.write_ids(4000);
    let client = committee.folder.command(&["pseudonymize", "o/client", "ids.csv", "--column", "id"]).spawn().unwrap();
    let client = Process(client);
    wait_until(|| committee.metric(2, "material_spent") >= 2048);
    for server in 1..=2 {
        committee.kill(server);
    }
    drop(client);

    for (path, bytes) in copies.iter() {
        std::fs::write(path, bytes).unwrap();
    }
    for server in 1..=2 {
        committee.start(server);
    }
    let spent = committee.metric(1, "material_spent");
    assert!(spent >= 2048 && spent + committee.metric(1, "material_left") == 8192, "{spent}");
    let resumed = committee.pseudonymize("");
    assert!(resumed.stderr.contains("saved by an earlier run") && committee.metric(1, "material_spent") <= 4000 + 1024);
    committee.run("oprf refill o/dealer --dir o --count 1000").stdout();
    assert!(committee.pseudonymize("").stdout() == resumed.stdout());
}

#[test]
fn disjoint_quorums_of_two_of_four_each_have_their_own_material() {
    let mut committee = Committee::new(4, &[], "--count 10 --quorum 1,2");
    for (from, to) in [(1, 3), (2, 4)] {
        let path = committee.folder.path(&format!("o/server-{to}/incoming/copy.lot"));
        std::fs::copy(&committee.incoming(from)[0], path).unwrap();
    }
    for server in 1..=4 {
        committee.start(server);
    }
    committee.write_ids(10);
    let first = committee.pseudonymize("--quorum 1,2").stdout();
    committee.pseudonymize("--quorum 3,4").assert_refused("the servers 3,4 have no");
    assert!(committee.run("oprf status o/server-3").stderr.contains("not dealt for this server 3"));
    committee.run("oprf refill o/dealer --dir o --count 10 --quorum 3,4").stdout();
    committee.pseudonymize("--quorum 1,2").assert_refused("the servers 1,2 have no");
    assert_eq!(committee.pseudonymize("").stdout(), first);
    assert_eq!([1, 2, 3, 4].map(|server| committee.metric(server, "material_spent")), [10; 4]);
}

#[test]
fn each_operator_admits_limits_and_revokes_a_client() {
    let committee = Committee::new(2, &[1, 2], "--count 100");
    committee.write_ids(10);
    committee.run("oprf setup o/server-1/committee.toml --dir c --name billing").stdout();
    let pseudonymize = || committee.run("pseudonymize c ids.csv --column id");
    committee.run("oprf trust o/server-1 c/card.toml --per-day 50").stdout();
    pseudonymize().assert_refused("server 2: the client is not trusted");
    committee.run("oprf trust o/server-2 c/card.toml --per-day 6").stdout();
    pseudonymize().assert_refused("rate-limited");
    assert_eq!(
        committee.run("oprf status c --format csv").stdout(),
        "backend,quorum,left,allowance\ntables,\"1,2\",94,0\n"
    );
    committee.run("oprf trust o/server-2 c --per-day 10").stdout();
    assert_eq!(pseudonymize().stdout(), committee.pseudonymize("").stdout());
    committee.run("oprf revoke o/server-1 --client billing").stdout();
    pseudonymize().assert_refused("server 1: the client is not trusted");
}

#[test]
fn a_pseudonymised_file_uploads() {
    let (committee, site) = (Committee::new(2, &[1, 2], "--count 5"), Site::running(TASK));
    committee.folder.write("ids.csv", "id,day,kind,v\nA1,2024-01-01,x,5\nB2,2024-01-01,y,6\nA1,2024-01-02,x,7\n");
    let safe = committee.pseudonymize("").stdout();
    site.folder.veilsum_fed(&["upload", "d/devices", "-"], &safe).stdout();
    assert!(site.query("SELECT SUM(v), COUNT(DISTINCT stream) FROM readings").stdout().ends_with("\n18,2\n"));
}

#[test]
fn several_files_of_any_format_go_to_a_folder_and_still_join() {
    let committee = Committee::new(2, &[1, 2], "");
    committee.folder.write("a.csv", "id,v\nx,1\ny,2\n");
    committee.folder.write("b.jsonl", "{\"id\": \"y\"}\n");
    let run = |more: &str| committee.run(&format!("pseudonymize o/client a.csv --column id {more}"));
    run("b.jsonl").assert_refused("--out");
    assert!(run("b.jsonl --out safe").stderr.contains("replaced 3 cells, with 2 distinct values"));
    let [a, b] =
        ["safe/a.csv", "safe/b.jsonl"].map(|name| std::fs::read_to_string(committee.folder.path(name)).unwrap());
    assert!(a.ends_with(&format!("\n{},2\n", b.split('"').nth(3).unwrap())) && !a.contains('y'), "{a}{b}");
    for packed in ["a.gz", "a.zst"] {
        run(&format!("--out {packed}")).stdout();
        assert!(
            committee
                .run(&format!("sum run {packed} --scheme pairwise --corrupt 0 --format csv"))
                .stdout()
                .ends_with("\n3\n")
        );
    }
}
