//! Folders that earlier releases wrote still open, and give the right answers. `scripts/write_fixtures.sh` made them.

use std::path::Path;
use std::process::{Command, Stdio};

use veilsum_store::{Change, Durability, Sqlite, Store, Table};

use crate::common::{Folder, Ran};
use crate::service::site::{Process, free_port, wait_until};

struct Stored(Folder);

/// Moves each server from its default port to a free one.
fn readdress(path: &Path, ports: &[(u16, u16)]) {
    if path.is_dir() {
        for entry in path.read_dir().unwrap() {
            readdress(&entry.unwrap().path(), ports);
        }
    } else if path.extension().is_some_and(|extension| extension == "toml") {
        let moved = |text: String, (old, new): &(u16, u16)| text.replace(&format!(":{old}\""), &format!(":{new}\""));
        std::fs::write(path, ports.iter().fold(std::fs::read_to_string(path).unwrap(), moved)).unwrap();
    }
}

impl Stored {
    fn unpack(ports: &[u16]) -> Stored {
        let (folder, packed) = (Folder::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1.tar.gz"));
        assert!(Command::new("tar").args(["-xzf", packed]).current_dir(folder.path(".")).status().unwrap().success());
        readdress(&folder.path("."), &Vec::from_iter(ports.iter().map(|&port| (port, free_port()))));
        Stored(folder)
    }

    fn start(&self, line: &str) -> Process {
        Process(self.0.command(&Vec::from_iter(line.split(' '))).stderr(Stdio::null()).spawn().unwrap())
    }

    fn run(&self, line: &str) -> Ran {
        self.0.veilsum(&shlex::split(line).unwrap().iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path(name)).unwrap()
    }
}

#[test]
fn a_deployment_keeps_its_archive_seals_withdrawal_and_outbox() {
    let stored = Stored::unpack(&[7701, 7702]);
    let _servers = ["serve exact/leader", "serve exact/helper"].map(|line| stored.start(line));
    stored.run("upload exact/devices --retry-for 1m").stdout();
    let upload = |row: &str| {
        stored.0.write("row.csv", &format!("id,day,kind,consent,v\n{row}"));
        stored.run("upload exact/devices row.csv")
    };
    upload("a,2024-01-03,x,study,0.5").stdout();
    let ask = |select: &str| {
        let sql = format!("SELECT {select}, COUNT(*), COUNT(DISTINCT stream) FROM readings");
        let answer = stored.run(&format!("query exact/analyst --request study --format csv --sql '{sql}'")).stdout();
        answer.lines().last().unwrap().to_owned()
    };
    assert_eq!(ask("SUM(v), round(VARIANCE(v), 2)"), "69.0,92.00,9,3");

    // The first release had sealed these rounds, and archived them.
    assert!(upload("e,2024-01-02,y,study,1").stdout().ends_with("1 held\n"));
    stored.0.write("row.csv", "id,day,v\nb,2024-01-01,30\n");
    stored.run("upload exact/devices row.csv --revise").stdout();
    stored.0.write(
        "new.toml",
        &(stored.text("exact/leader/task.toml").replace("\"y\"", "\"y\", \"z\"") + "measures.w.range = [0, 9]"),
    );
    assert_eq!(ask("SUM(v)"), "69.0,9,3");
    for server in ["exact/leader", "exact/helper"] {
        stored.run(&format!("admit {server}")).stdout();
        stored.run(&format!("amend {server} new.toml --from 2024-02-01")).stdout();
    }
    stored.0.write("row.csv", "id,day,kind,consent,v,w\na,2024-02-01,z,study,2,3\nb,2024-02-01,x,study,4,5\n");
    stored.run("upload exact/devices row.csv").stdout();
    assert_eq!(ask("SUM(v), SUM(w)"), "86.0,8,12,4");
    stored.run("erase exact/devices --stream c").stdout();
    for server in ["exact/leader", "exact/helper"] {
        stored.run(&format!("admit {server}")).stdout();
    }
    assert_eq!(ask("SUM(v), SUM(w)"), "89.0,8,11,3");
}

#[test]
fn a_deployment_stays_trusted_gains_parties_from_its_old_task_and_is_verified_by_an_amendment() {
    let stored = Stored::unpack(&[7701, 7702]);
    let _servers = ["serve exact/leader", "serve exact/helper"].map(|line| stored.start(line));
    stored.run("upload exact/devices --retry-for 1m").stdout();
    let old = stored.text("exact/leader/task.toml");
    stored.0.write("old.toml", &old);
    for (party, options) in [("devices", ""), ("analyst", " --request study --request billing")] {
        stored.run(&format!("setup {party} old.toml --dir {party} --name new{options}")).stdout();
        stored.run(&format!("trust {party} exact/leader exact/helper")).stdout();
        for server in ["leader", "helper"] {
            stored.run(&format!("trust exact/{server} {party}")).stdout();
        }
    }
    let upload = |rows: &str| {
        stored.0.write("rows.csv", &format!("id,day,kind,consent,v\n{rows}"));
        stored.run("upload devices rows.csv")
    };
    let devices = || {
        stored
            .run("status exact/helper --format csv")
            .stdout()
            .lines()
            .find(|line| line.starts_with("devices"))
            .unwrap()
            .to_owned()
    };
    upload("p,2024-01-20,x,study|billing,1\nq,2024-01-20,y,billing|study,2\n").stdout();
    assert_eq!(devices(), "devices,trusted");

    let amend = |server: &str, text: &str| {
        stored.0.write("new.toml", text);
        stored.run(&format!("amend exact/{server} new.toml --from 2024-02-01"))
    };
    amend("leader", &old).assert_refused("add devices = \"verified\"");
    amend("leader", &format!("devices = 'verified'\n{old}")).assert_refused("does not declare its labels");
    let verified = format!("devices = 'verified'\n{}", old.replace("max = 2", "max = 2, labels = ['study', 'ads']"));
    for server in ["leader", "helper"] {
        amend(server, &verified).stdout();
    }
    upload("p,2024-02-01,x,study|billing,10\n").assert_refused("not one of the task's labels");
    stored.0.write("rows.csv", "id,day,v\np,2024-02-01,10\n");
    stored.run("upload devices rows.csv").assert_refused("has consented to a label that the task's `labels` lacks");
    // The second row is late, and goes under the trusted version.
    upload("p,2024-02-01,x,study,10\np,2024-01-21,x,study,4\nq,2024-02-01,y,ads|study,20\n").stdout();
    stored.0.write("rows.csv", "id,day,v\na,2024-02-01,50\n");
    stored.run("upload exact/devices rows.csv").stdout();
    assert_eq!(devices(), "devices,verified");
    assert!(stored.run("status exact/leader --format csv").stdout().contains("before,2024-02-01"));

    let ask = |request: &str, end: &str| {
        let sql = format!("SELECT SUM(v) AS v FROM readings WHERE time >= '2024-01-20' AND time < '{end}'");
        stored.run(&format!("query analyst --request {request} --format csv --sql \"{sql}\"")).stdout()
    };
    // A label that is no longer declared still counts for the rounds from before.
    assert_eq!([ask("study", "2024-03-01"), ask("billing", "2024-02-01")], ["v\n87.0\n", "v\n7.0\n"]);
    for (start, has_note) in [("2024-01-31", true), ("2024-02-01", false)] {
        let sql = format!("SELECT SUM(v) FROM readings WHERE time >= '{start}' AND time < '2024-03-01'");
        let notes = stored.run(&format!("query analyst --request study --sql \"{sql}\"")).stderr;
        let is_noted = notes.contains("readings before 2024-02-01") && notes.contains("were not verified");
        assert_eq!(is_noted, has_note, "{notes}");
    }
}

#[test]
fn a_database_that_has_lost_the_list_of_its_archived_files_is_refused() {
    for first_lost in [2, 16] {
        let stored = Stored::unpack(&[7701, 7702]);
        let mut database = Sqlite::open(&stored.0.path("exact/leader/veilsum.db")).unwrap();
        database.commit(&[Change::Remove(Table::stored_as("state"), first_lost..17)], Durability::Now).unwrap();
        drop(database);
        stored.run("serve exact/leader").assert_refused("damaged: it lacks readings that its archive has");
    }
}

#[test]
fn a_budget_stays_spent_and_its_answer_keeps_its_noise() {
    let stored = Stored::unpack(&[7701, 7702]);
    let _servers = ["serve dp/leader", "serve dp/helper"].map(|line| stored.start(line));
    let ask = |epsilon: &str| {
        let sql = stored.text("dp/question.sql");
        stored
            .run(&format!("query dp/analyst --epsilon {epsilon} --format csv --retry-for 1m --sql \"{}\"", sql.trim()))
    };
    assert_eq!(ask("0.75").stdout(), stored.text("dp/answer.csv"));
    ask("0.5").assert_refused("budget");
    let sql = stored.text("dp/question.sql");
    stored.run(&format!("query dp/analyst --epsilon 0.75 --fresh --sql \"{}\"", sql.trim())).assert_refused("budget");
    assert!(stored.run("budget dp/analyst").stderr.contains("at most epsilon 0.75; the task has no `lifetime`"));
    for server in ["leader", "helper"] {
        let status = || stored.run(&format!("status dp/{server} --format csv")).stdout();
        wait_until(|| !status().contains("rollup_bytes,0\n") && status().contains("rollups_unbuilt,0\n"));
    }
    let sql = format!("EXPLAIN {}", stored.text("dp/question.sql").trim());
    let explained = stored.run(&format!("query dp/analyst --epsilon 0.1 --format csv --sql \"{sql}\""));
    assert!(explained.stdout().contains("reads rollups"), "{explained:?}");
}

#[test]
fn groups_keep_their_totals_and_go_on() {
    for scheme in ["pairwise", "lattice"] {
        let stored = Stored::unpack(&[7703]);
        let _aggregator = stored.start(&format!("sum serve {scheme}/aggregator"));
        stored.0.write("row.csv", "day,v\ntuesday,5\n");
        let _other = stored.start(&format!("sum send {scheme}/parties/a row.csv"));
        stored.run(&format!("sum send {scheme}/parties/b row.csv")).stdout();
        let totals = stored.run(&format!("sum totals {scheme}/aggregator --format csv")).stdout();
        assert!(totals.ends_with("monday,2,42\ntuesday,2,10\n"), "{totals}");
        // A budget counts these, and the first release sent one of them.
        assert!(
            stored.run(&format!("sum status {scheme}/parties/b --format csv")).stdout().contains("labels_sent,2\n")
        );
    }
}

#[test]
fn pseudonyms_stay_the_same_and_spent_material_stays_spent() {
    let stored = Stored::unpack(&[7711, 7712]);
    let _servers = ["oprf serve names/server-1", "oprf serve names/server-2"].map(|line| stored.start(line));
    stored.0.write("a.csv", "id\na\n");
    let pseudonymize = || stored.run("pseudonymize names/client a.csv --column id --retry-for 1m");
    let wait_for_material = || {
        let status = || stored.run("oprf status names/client --format csv").stdout;
        crate::service::site::wait_until(|| status().contains("\",1,") || status().contains("\",2,"));
    };
    for _ in 0..2 {
        wait_for_material();
        assert_eq!(pseudonymize().stdout(), stored.text("names/a.csv"));
    }
    pseudonymize().assert_refused("material");
    stored.run("oprf refill names/dealer --count 1 --dir names").stdout();
    wait_for_material();
    assert_eq!(pseudonymize().stdout(), stored.text("names/a.csv"));
}

#[test]
fn todays_helper_completes_what_a_stored_leader_began() {
    let stored = Stored::unpack(&[]);
    for backend in ["paillier", "insecure-paper-ddh"] {
        let run = |line: &str| stored.run(&format!("hss {}", line.replace('@', &format!("hss/{backend}/")))).stdout();
        run("eval @keys/helper @bits.vote --formula 'a & !b' --out @helper.share");
        assert_eq!(run("combine @leader.share @helper.share"), "1\n");
        run("feed digest @keys/helper @feed/helper.subscription hss/table.csv --out @helper.digest");
        assert_eq!(run("feed read @leader.digest @helper.digest --format csv"), "record,match\n2,yes\n");
        run("search answer @keys/helper @search/helper.query hss/table.csv --out @helper.reply");
        let found = run("search read @search/own.search @leader.reply @helper.reply --format csv");
        assert_eq!(found, "name,team,tags\nann,legal,rust\n");
        run("vault release @keys/helper @vault/helper.lock --attribute team=legal --out @helper.release");
        run("vault open @vault/file.vault @leader.release @helper.release --out @opened");
        assert_eq!(stored.text(&format!("hss/{backend}/opened")), stored.text("hss/table.csv"));
        run("encrypt @keys/public.key --input c=1 --out @new.vote");
        run("search ask @keys/secret.key --catalog hss/catalog.toml --formula 'team = sales' --dir @new");
    }
    stored.run("hss agree helper --role helper --backend insecure-paper-ddh --in hss/1.turn --out 2.turn").stdout();
    stored.run("hss agree hss/agreeing --in 2.turn --out 3.turn").stdout();
}

#[test]
fn a_newer_version_of_each_file_is_refused_by_name() {
    let stored = Stored::unpack(&[7701, 7702, 7703, 7711, 7712]);
    for (file, line) in [
        ("exact/leader/veilsum.db", "serve exact/leader"),
        ("exact/devices/veilsum.db", "upload exact/devices"),
        ("exact/helper/settings.toml", "serve exact/helper"),
        ("exact/helper/secrets.toml", "serve exact/helper"),
        ("exact/helper/card.toml", "trust exact/analyst exact/helper/card.toml"),
        ("pairwise/aggregator/veilsum.db", "sum serve pairwise/aggregator"),
        ("names/server-1/server.key", "oprf serve names/server-1"),
        ("names/client/committee.toml", "oprf status names/client"),
        (
            "hss/catalog.toml",
            "hss search ask hss/paillier/keys/secret.key --catalog hss/catalog.toml --formula 1 --dir d",
        ),
        ("hss/paillier/keys/leader/server.key", "hss status hss/paillier/keys/leader"),
        ("hss/paillier/keys/leader/ledger", "hss status hss/paillier/keys/leader"),
        ("hss/paillier/leader.share", "hss combine hss/paillier/leader.share hss/paillier/leader.share"),
    ] {
        let old = std::fs::read(stored.0.path(file)).unwrap();
        let version = match file.rsplit('.').next() {
            Some("db") => 63,
            Some("toml") => stored.text(file).find("version = 1").unwrap() + 10,
            _ => 1,
        };
        let mut new = old.clone();
        let is_database = file.ends_with(".db");
        new[version] += 1 + u8::from(is_database);
        std::fs::write(stored.0.path(file), new).unwrap();
        let ran = stored.run(line);
        ran.assert_refused(if is_database { "version 3" } else { "version 2" });
        assert!(!ran.stderr.contains("damaged"), "{ran:?}");
        std::fs::write(stored.0.path(file), old).unwrap();
    }
}
