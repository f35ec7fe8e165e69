"""A deployment's two servers as real processes, for the scripts that measure or replay one."""

import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Server:
    def __init__(self, veilsum: str, folder: Path, port: int) -> None:
        self.command = [veilsum, "serve", str(folder)]
        self.log = folder / "server.log"
        self.url = f"http://127.0.0.1:{port}/readyz"
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stderr=log)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while self.process.poll() is None:
            try:
                opener.open(self.url).close()
                return
            except urllib.error.URLError:
                time.sleep(0.02)
        sys.exit("a server has stopped")

    def peak_megabytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 // 10**6

    def wait_until_idle(self) -> None:
        """Returns once it has written nothing for five seconds."""
        before = None
        while (written := Path(f"/proc/{self.process.pid}/io").read_text().split("write_bytes:")[1]) != before:
            before = written
            time.sleep(5)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def restart(self) -> float:
        self.kill()
        start = time.monotonic()
        self.start()
        return time.monotonic() - start


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def run(veilsum: str, folder: Path, *arguments: str) -> tuple[str, float]:
    """Returns what a command prints, and its time in seconds."""
    start = time.monotonic()
    ran = subprocess.run([veilsum, *arguments], cwd=folder, check=False, capture_output=True, text=True)
    if ran.returncode:
        sys.exit(f"veilsum {' '.join(arguments)}: {ran.stderr}")
    return ran.stdout, time.monotonic() - start


def turn_rollups_off(folder: Path) -> None:
    settings = folder / "settings.toml"
    settings.write_text(settings.read_text().replace("rollup_mib = 256", "rollup_mib = 0"))


@contextmanager
def deployed(veilsum: str, folder: Path, task: str, has_rollups: bool = True) -> Iterator[dict[str, Server]]:
    (folder / "task.toml").write_text(task)
    ports = {"helper": free_port(), "leader": free_port()}
    run(
        veilsum,
        folder,
        "deploy",
        "task.toml",
        "--dir",
        ".",
        *(f"--{role}=127.0.0.1:{port}" for role, port in ports.items()),
    )
    for role in [] if has_rollups else ports:
        turn_rollups_off(folder / role)
    servers = {role: Server(veilsum, folder / role, port) for role, port in ports.items()}
    try:
        yield servers
    finally:
        for server in servers.values():
            server.kill()
