//! The manual's commands and SQL work, and print what it shows. Those that build or benchmark veilsum are left out.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use crate::common::Folder;
use crate::service::site::free_port;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const LEFT_OUT: [&str; 4] = ["cargo ", "pip ", "python3 ", "scripts/"];

fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| if path.is_dir() { pages(&path) } else { vec![path] };
    paths.flat_map(within).filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// A fenced block as shell, and the output that it shows.
fn commands(language: &str, block: &str) -> (String, String) {
    let (mut commands, mut shown, mut continues) = (String::new(), String::new(), false);
    for line in block.split_inclusive('\n').filter(|line| !LEFT_OUT.iter().any(|start| line.starts_with(start))) {
        match line.strip_prefix("$ ") {
            Some(command) => commands += command,
            None if language == "console" && !continues => shown += line,
            None => commands += line,
        }
        continues = line.ends_with("\\\n");
    }
    match language {
        "sh" | "console" => (commands, shown),
        "sql" => (format!("sql \"{block}\"\n"), shown),
        "toml" if block.starts_with("name =") => (format!("veilsum check - <<'END'\n{block}END\n"), shown),
        _ => Default::default(),
    }
}

/// Runs a page's blocks in one shell, and returns their number.
fn run_page(page: &Path, ports: &[String]) -> usize {
    let (text, name) = (std::fs::read_to_string(page).unwrap(), page.file_stem().unwrap().display());
    let blocks = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    let blocks = blocks.map(|(language, block)| commands(language, block)).filter(|block| !block.0.is_empty());
    let (folder, mut script, mut shown) = (Folder::new(), include_str!("manual.sh").to_owned(), Vec::new());
    for ((commands, output), number) in blocks.zip(1..) {
        script += &format!("prepare {name}_{number}\n{{\n{commands}}} >\"$HOME/{number}.out\" 2>&1\n");
        shown.push(output);
    }
    script += &format!("prepare {name}_end\n");

    let mut shell = Command::new("bash");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_veilsum"), ROOT]).args(ports).env("HOME", folder.path("."));
    let mut shell = shell.current_dir(folder.path(".")).stdin(Stdio::null()).process_group(0).spawn().unwrap();
    let status = shell.wait().unwrap();
    // Its servers.
    let stop = format!("kill -9 -- -{0}; while kill -0 -- -{0}; do sleep 0.05; done", shell.id());
    Command::new("bash").args(["-c", &stop]).output().unwrap();

    let output = |number: usize| std::fs::read_to_string(folder.path(&format!("{number}.out"))).unwrap_or_default();
    assert!(status.success(), "{name}: {}", (0..=shown.len()).map(output).collect::<Vec<_>>().join("--\n"));
    for (shown, number) in shown.iter().zip(1..) {
        assert!(output(number).ends_with(shown), "{name} shows\n{shown}and not\n{}", output(number));
    }
    shown.len()
}

#[test]
fn every_page_runs() {
    let pages = [pages(&Path::new(ROOT).join("docs")), vec![Path::new(ROOT).join("README.md")]].concat();
    let waiting = Mutex::new(pages.iter());
    let work = || {
        let ports = [(); 6].map(|()| free_port().to_string());
        std::iter::from_fn(|| waiting.lock().unwrap().next()).map(|page| run_page(page, &ports)).sum::<usize>()
    };
    let blocks_run: usize =
        std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(work)).map(|worker| worker.join().unwrap()))
            .iter()
            .sum();
    assert!(blocks_run >= 30, "{blocks_run}");
}
