"""The package's command against the one that `cargo build` makes."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from conftest import COMMAND, EXAMPLES, wait_until

OURS = [sys.executable, "-m", "veilsum"]
TASK, READINGS = EXAMPLES / "task.toml", EXAMPLES / "readings.csv"
SQL = "SELECT time, SUM(kwh) FROM readings GROUP BY time"


def outcome(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True)
    return done.returncode, done.stdout, done.stderr


def run_on(readings, sql=SQL):
    return ["run", TASK, readings, "--streams", EXAMPLES / "homes.csv", "--sql", sql]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--help"], 0),
        (["--version"], 0),
        (["completions", "bash"], 0),
        (["nonsense"], 2),
        (run_on(READINGS), 0),
        (run_on(READINGS, "SELECT kwh FROM readings"), 1),
        (run_on(b"caf\xe9.csv"), 0),
        (run_on(READINGS, b"\xff"), 2),
    ],
)
def test_both_print_and_exit_alike(tmp_path, arguments, status):
    shutil.copy(READINGS, tmp_path / os.fsdecode(b"caf\xe9.csv"))
    ours = outcome([*OURS, *arguments], tmp_path)
    assert ours == outcome([COMMAND, *arguments], tmp_path) and ours[0] == status


def test_it_starts_without_the_large_libraries(tmp_path):
    imports = outcome([sys.executable, "-X", "importtime", "-m", "veilsum", "--version"], tmp_path)[2]
    assert b"veilsum._native" in imports and not any(name in imports for name in [b"pyarrow", b"numpy", b"duckdb"])


def test_output_that_nobody_reads_is_no_failure():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*OURS, "completions", "bash"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *OURS, *run_on(READINGS)]).returncode == 0


def test_ctrl_c_ends_it_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen([*OURS, *run_on(tmp_path / "pipe")]) as command, open(tmp_path / "pipe", "w"):
        command.send_signal(signal.SIGINT)
        assert command.wait() == -signal.SIGINT


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_server_stops_cleanly(site, stop):
    site.deploy(TASK.read_text())
    server = subprocess.Popen([*OURS, "serve", "d/helper"], cwd=site.folder, stderr=subprocess.PIPE)
    try:
        wait_until(lambda: site.attempt("status", "d/helper").returncode == 0)
    finally:
        server.send_signal(stop)
    assert b"Traceback" not in server.communicate()[1] and server.returncode == 0
