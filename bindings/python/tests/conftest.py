"""Real servers, from the command that `cargo build` makes."""

import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "examples"
COMMAND = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug" / "veilsum"


# A shell starts its background jobs with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


def free_address():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{listener.getsockname()[1]}"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class Site:
    """A folder, and the servers that run in it."""

    def __init__(self, folder):
        self.folder, self.servers = folder, {}

    def attempt(self, *arguments):
        return subprocess.run([COMMAND, *arguments], cwd=self.folder, capture_output=True, text=True)

    def run(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def deploy(self, task, name="d"):
        (self.folder / "task.toml").write_text(task)
        self.leader = free_address()
        self.run("deploy", "task.toml", "--dir", name, "--leader", self.leader, "--helper", free_address())

    def serve(self, folder, *group):
        with open(self.folder / "log", "a") as log:
            command = [COMMAND, *group, "serve", folder]
            environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
            server = self.servers[folder] = psutil.Popen(command, cwd=self.folder, stderr=log, env=environment)
        wait_until(lambda: server.poll() is not None or self.attempt(*group, "status", folder).returncode == 0)
        assert server.poll() is None, (self.folder / "log").read_text()

    def status(self, folder):
        return json.loads(self.run("status", folder, "--format", "json"))

    def kill(self, folder):
        """Returns what it had started."""
        server = self.servers.pop(folder)
        children = server.children(recursive=True) if server.poll() is None else []
        server.kill()
        server.wait()
        return children

    def close(self):
        for child in [child for folder in list(self.servers) for child in self.kill(folder)]:
            try:
                child.kill()
            except psutil.NoSuchProcess:
                pass


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.close()
