"""Two real servers for the task of the C library's example, and the times that its tests use."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from deployment import Server, deployed, run

FIRMWARE = Path(__file__).resolve().parent.parent / "bindings/c/firmware"
MINUTE = 60_000_000
HOUR = 60 * MINUTE


@dataclass
class Site:
    """A deployment of the example's task, whose profile is the file `meter.profile`."""

    veilsum: str
    folder: Path
    servers: dict[str, Server]

    def run(self, *arguments: str) -> str:
        return run(self.veilsum, self.folder, *arguments)[0]

    def query(self, sql: str) -> list[list[str]]:
        return [line.split(",") for line in self.run("query", "analyst", "--format=csv", "--sql", sql).splitlines()[1:]]

    def build_firmware(self) -> Path:
        image = self.folder / "meter.elf"
        subprocess.run(["make", "-sC", FIRMWARE, f"PROFILE={self.folder}/meter.profile", f"OUT={image}"], check=True)
        return image


@contextmanager
def site_in(veilsum: str, folder: Path) -> Iterator[Site]:
    with deployed(veilsum, folder, (FIRMWARE / "task.toml").read_text()) as servers:
        site = Site(veilsum, folder, servers)
        site.run("profile", "devices", "--out", "meter.profile")
        yield site


def days_ago(days: int) -> int:
    """The start of an hour in the past. A meter whose clock starts there need not wait for its rounds to end."""
    return (time.time_ns() // 1000 // HOUR - 24 * days) * HOUR


def spelt(time: int) -> str:
    return f"{datetime.fromtimestamp(time // 10**6, UTC):%F %T}"
