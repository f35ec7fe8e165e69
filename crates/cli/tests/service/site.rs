//! A deployment of real processes on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use crate::common::{Folder, Ran};

pub(crate) const LEADER: usize = 0;
pub(crate) const HELPER: usize = 1;
pub(crate) const FOLDERS: [&str; 2] = ["d/leader", "d/helper"];

pub(crate) const TASK: &str = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\n\
                               attributes.kind.values = ['x', 'y']\nmeasures.v.range = [0, 999999]\n\
                               privacy = { mode = 'exact', min_streams = 1 }\n";

/// Below the ports that the system hands out, so that a stopped server's stays free.
pub(crate) fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next = || 10_000 + (std::process::id() % 200) as u16 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed);
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

#[track_caller]
pub(crate) fn wait_until(mut holds: impl FnMut() -> bool) {
    for _ in 0..20_000 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    panic!("it never happened");
}

/// Killed, as by `kill -9`, when it is dropped.
pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.0.id())]).status().unwrap().success());
    }

    /// Waits for a command that prints little.
    pub(crate) fn finish(mut self) -> Ran {
        let stderr = std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        let stdout = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        Ran { status: self.0.wait().unwrap().code().unwrap(), stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: Vec<u8>,
}

impl Response {
    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    /// The slug of an RFC 9457 document.
    #[track_caller]
    pub(crate) fn problem(&self) -> (u16, String) {
        let document: serde_json::Value = serde_json::from_slice(&self.body).unwrap();
        assert!(
            self.head.contains("content-type: application/problem+json") && document["status"] == self.status,
            "{self:?}"
        );
        (self.status, document["type"].as_str().unwrap().strip_prefix("urn:veilsum:problem:").unwrap().into())
    }
}

pub(crate) struct Site {
    pub(crate) servers: [Option<Process>; 2],
    pub(crate) ports: [u16; 2],
    /// The folder that each server was last started on.
    pub(crate) served: [String; 2],
    pub(crate) folder: Folder,
}

impl Site {
    pub(crate) fn empty(task: &str) -> Site {
        let (ports, served) = ([free_port(), free_port()], FOLDERS.map(String::from));
        let site = Site { servers: [None, None], ports, served, folder: Folder::new() };
        site.folder.write("task.toml", task);
        site
    }

    pub(crate) fn deployed(task: &str) -> Site {
        let site = Site::empty(task);
        site.run(&[
            "deploy",
            "task.toml",
            "--dir",
            "d",
            "--leader",
            &site.address(LEADER),
            "--helper",
            &site.address(HELPER),
        ])
        .stdout();
        site
    }

    pub(crate) fn running(task: &str) -> Site {
        let mut site = Site::deployed(task);
        site.start(HELPER);
        site.start(LEADER);
        site
    }

    /// A leader, a sum's aggregator and a server of pseudonyms, each running in the leader's place.
    pub(crate) fn of_each_product() -> [Site; 3] {
        let group = "name = 't'\nparties = ['a', 'b', 'c', 'd']\nvalues = ['x']\nrange = [0, 9]\n\
            scheme = 'lattice'\nbeacon = 'commit-reveal'";
        let products = [
            (TASK, "deploy task.toml --leader FIRST --helper SECOND", "serve d/leader"),
            (group, "sum deploy task.toml --aggregator FIRST", "sum serve d/aggregator"),
            (
                "",
                "oprf deal --servers 2 --threshold 2 --count 1 --address FIRST --address SECOND",
                "oprf serve d/server-1",
            ),
        ];
        products.map(|(file, deploy, serve)| {
            let mut site = Site::empty(file);
            let deploy = deploy.replace("FIRST", &site.address(LEADER)).replace("SECOND", &site.address(HELPER));
            site.run(&Vec::from_iter(deploy.split(' ').chain(["--dir", "d"]))).stdout();
            let mut command = site.folder.command(&Vec::from_iter(serve.split(' ')));
            command.stderr(Stdio::null());
            site.start_with(LEADER, command);
            site
        })
    }

    pub(crate) fn address(&self, server: usize) -> String {
        format!("127.0.0.1:{}", self.ports[server])
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        self.folder.veilsum(arguments)
    }

    pub(crate) fn start(&mut self, server: usize) {
        let log = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.folder.path(&format!("{server}.log")))
            .unwrap();
        let mut command = self.folder.command(&["serve", FOLDERS[server]]);
        command.stderr(log);
        self.start_with(server, command);
    }

    /// The command, on a disk on which no file can grow past `blocks` of 512 bytes.
    pub(crate) fn on_a_small_disk(&self, blocks: u32, arguments: &[&str]) -> Command {
        let mut command = Command::new("sh");
        command.args([
            "-c",
            &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" \"$@\""),
            env!("CARGO_BIN_EXE_veilsum"),
        ]);
        command.args(arguments).current_dir(self.folder.path(".")).stderr(Stdio::null());
        command
    }

    /// The last argument of `command` is the server's folder.
    pub(crate) fn start_with(&mut self, server: usize, mut command: Command) {
        self.served[server] = command.get_args().last().unwrap().to_str().unwrap().into();
        self.servers[server] = None;
        self.servers[server] = Some(Process(command.spawn().unwrap()));
        wait_until(|| TcpStream::connect(self.address(server)).is_ok() && self.get(server, "/readyz").status == 200);
    }

    /// Sends SIGTERM, and checks that the server stops cleanly.
    pub(crate) fn stop(&mut self, server: usize) {
        let mut process = self.servers[server].take().unwrap();
        process.signal("TERM");
        assert!(process.0.wait().unwrap().success());
    }

    pub(crate) fn upload(&self, rows: &str, more: &[&str]) -> Ran {
        self.folder.write("rows.csv", &format!("id,day,kind,v\n{rows}"));
        self.run(&[&["upload", "d/devices", "rows.csv"], more].concat())
    }

    pub(crate) fn admit(&self) {
        for folder in FOLDERS {
            self.run(&["admit", folder]).stdout();
        }
    }

    pub(crate) fn query(&self, sql: &str) -> Ran {
        self.run(&["query", "d/analyst", "--sql", sql, "--format", "csv"])
    }

    #[track_caller]
    pub(crate) fn total(&self) -> String {
        self.query("SELECT SUM(v), COUNT(*) FROM readings").stdout().lines().last().unwrap().into()
    }

    pub(crate) fn metric(&self, server: usize, name: &str) -> u64 {
        let text = self.as_operator(server, "GET /metrics").text();
        text.lines()
            .find_map(|line| line.strip_prefix(&format!("veilsum_{name} ")))
            .map_or(0, |value| value.parse().unwrap())
    }

    /// Sends a request that has no body, with the operator's token.
    pub(crate) fn as_operator(&self, server: usize, line: &str) -> Response {
        let token = std::fs::read_to_string(self.folder.path(&self.served[server]).join("operator.token")).unwrap();
        self.send(server, format!("{line} HTTP/1.1\r\nauthorization: Bearer {token}\r\n\r\n").as_bytes())
    }

    pub(crate) fn get(&self, server: usize, path: &str) -> Response {
        self.send(server, format!("GET {path} HTTP/1.1\r\nconnection: close\r\n\r\n").as_bytes())
    }

    pub(crate) fn post(&self, server: usize, path: &str, body: &[u8]) -> Response {
        let head = format!("POST {path} HTTP/1.1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
        self.send(server, &[head.as_bytes(), body].concat())
    }

    pub(crate) fn send(&self, server: usize, request: &[u8]) -> Response {
        let (mut socket, mut reply) = (TcpStream::connect(self.address(server)).unwrap(), Vec::new());
        socket.write_all(request).and_then(|()| socket.shutdown(Shutdown::Write)).unwrap();
        socket.read_to_end(&mut reply).unwrap();
        let body = reply.split_off(reply.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(reply).unwrap();
        Response { status: head[9..12].parse().unwrap(), head, body }
    }
}
