"""Starting and stopping `python -m veilsum.console`. No server runs here, as it needs none to start."""

import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import psycopg
import pytest
from conftest import Site, wait_until
from consoles import HOMES, Console, start


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("idle"))
    site.deploy(HOMES)
    return site


def refusal(*arguments, **options):
    process = start(*arguments, **options)
    try:
        printed, complaint = process.communicate(timeout=60)
    finally:
        process.kill()
    assert (process.returncode, printed) == (1, "")
    cause, fix = complaint.splitlines()
    assert cause.startswith("error: ") and fix.startswith("  fix: ")
    return complaint


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_made_password_opens_both_ports_and_a_signal_stops_them_quietly(idle, stop):
    with Console(idle, password=None) as console:
        password = console.printed.split()[-1]
        assert len(password) == 24 and console.printed.count("127.0.0.1:") == 2
        assert console.signed_in(password).call("task")["name"] == "homes"
        with psycopg.connect(console.printed.split()[3], password=password, autocommit=True) as connection:
            assert connection.execute("SELECT 1").fetchall() == [(1,)]
            console.process.send_signal(stop)
            assert console.process.wait(60) == 0
        assert console.process.stderr.read() == ""


def test_it_stops_in_the_middle_of_a_query(idle):
    with Console(idle) as console, ThreadPoolExecutor() as pool:
        process = psutil.Process(console.signed_in().process.pid)
        console.call("run", sql="SELECT 1")
        worked = process.cpu_times().user
        pool.submit(console.call, "run", sql="SELECT SUM(hash(n)) FROM range(1000000000000) AS own(n)")
        wait_until(lambda: process.cpu_times().user > worked + 1)
        console.process.terminate()
        try:
            assert console.process.wait(60) == 0
        finally:
            console.process.kill()
        assert console.process.stderr.read() == ""


def test_a_given_password_is_not_printed_and_a_public_address_is_warned_of(idle):
    with Console(idle, "--listen", "0.0.0.0:0", password="s3cret") as console:
        console.process.terminate()
        console.process.wait(60)
        warning = console.process.stderr.read()
        assert "s3cret" not in console.printed + warning
        assert warning.count("warning: ") == 1 and f"0.0.0.0:{console.port}" in warning and "no TLS" in warning


@pytest.mark.parametrize("option", ["--listen", "--pg"])
def test_a_port_in_use_is_named_with_its_option(idle, option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        complaint = refusal(idle.folder / "d/analyst", option, address)
    assert f"cannot listen on {address}" in complaint and f"give {option} another" in complaint


def test_wrong_arguments_get_a_cause_and_a_fix(idle, tmp_path):
    analyst, empty, sound = idle.folder / "d/analyst", tmp_path / "empty.csv", tmp_path / "sound.csv"
    empty.touch()
    sound.write_text("a,b\n1,2\n")
    assert "is the folder of the leader" in refusal(idle.folder / "d/leader")
    assert "VEILSUM_PASSWORD is empty" in refusal(analyst, password="")
    assert "absent.csv" in refusal(analyst, "--table", f"prices={tmp_path / 'absent.csv'}")
    assert "empty.csv" in refusal(analyst, "--table", f"prices={empty}")
    assert "two tables" in refusal(analyst, "--table", f"a={sound}", "--table", f"a={sound}")
    assert "takes no request" in refusal(analyst, "--request", "billing")


def test_without_the_extra_it_says_what_to_install(idle):
    script = "import runpy, sys; sys.modules['uvicorn'] = None; runpy.run_module('veilsum.console')"
    done = subprocess.run([sys.executable, "-c", script, idle.folder / "d/analyst"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "error: the console needs uvicorn\n  fix: pip install 'veilsum[console]'\n"
