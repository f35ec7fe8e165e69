"""The example firmware under qemu, with all that is around it: flash, clock, sensor, modem and back end.

`bindings/c/firmware/board.c` is the other end. The firmware waits for each command's answer, so a script can act
between any two of them.
"""

import http.client
import os
import random
import ssl
import struct
import subprocess
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from meter_site import Site

SECTOR = 4096
# The board's PSRAM stands in for flash, and qemu insists on its real size.
PSRAM = 16 << 20
FIELDS = {"B": 0, "C": 2, "D": 1, "E": 1, "H": 1, "M": 2, "P": 2, "R": 1, "S": 1, "T": 0, "V": 2, "Z": 1}
UPLOAD, ADMISSION = b"U", b"N"


class Gauges(NamedTuple):
    static: int
    heap: int
    stack: int
    ticks: int


class Reading(NamedTuple):
    time: int
    kwh: str


@dataclass
class Command:
    letter: str
    gauges: Gauges
    fields: list[bytes]

    def number(self, field: int = 0) -> int:
        return int.from_bytes(self.fields[field], "little", signed=True)

    def statement(self) -> bytes:
        """The one statement of a batch that the modem is given, or else nothing."""
        if self.letter != "M" or self.fields[0] != b"/v1/uploads":
            return b""
        count, length = struct.unpack_from("<II", self.fields[1], 34)
        assert count == 1
        return self.fields[1][42 : 42 + length]


def number(value: int) -> bytes:
    return struct.pack("<q", value)


class Meter:
    def __init__(self, site: Site, stream: str, now: int) -> None:
        self.site, self.stream, self.now = site, stream, now
        self.entropy = random.Random(stream)
        self.has_entropy = self.is_online = True
        # What the sensor holds or will read, in order; what it has been told is stored; and why the rest was refused.
        self.pending: deque[Reading] = deque()
        self.acknowledged: list[Reading] = []
        self.discarded: list[str] = []
        self.keys: set[str] = set()
        self.flash = site.folder / f"{stream}.flash"
        self.flash.write_bytes(b"\xff" * 2 * SECTOR)
        os.truncate(self.flash, PSRAM)

    @contextmanager
    def powered(self) -> Iterator[Iterator[Command]]:
        """Gives the firmware's commands, each of which needs `answer`. Leaving kills qemu."""
        machine = "-machine mps2-an386,memory-backend=psram -display none -serial none -monitor none -icount shift=0"
        memory = f"memory-backend-file,id=psram,size={PSRAM},share=on,mem-path={self.flash}"
        command = ["qemu-system-arm", *machine.split(), "-object", memory, "-kernel", f"{self.site.folder}/meter.elf"]
        command += ["-semihosting-config", "enable=on,target=native"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as self.qemu:
            try:
                yield iter(self.next_command, None)
            finally:
                self.qemu.kill()

    def next_command(self) -> Command:
        letter, gauges = self.next_field().decode(), Gauges(*struct.unpack("<4I", self.next_field()))
        return Command(letter, gauges, [self.next_field() for _ in range(FIELDS[letter])])

    def next_field(self) -> bytes:
        assert self.qemu.stdout
        length = self.qemu.stdout.read(4)
        assert length, "qemu has stopped; a stack overflow does that"
        return self.qemu.stdout.read(int.from_bytes(length, "little"))

    def answer(self, command: Command) -> None:
        assert self.qemu.stdin
        os.write(self.qemu.stdin.fileno(), self.carry_out(command))

    def carry_out(self, command: Command) -> bytes:
        match command.letter:
            case "T":
                return number(self.now)
            case "Z":
                arrival = [reading.time for reading in self.pending if reading.time > self.now][:1]
                self.now = max(self.now, min([command.number(), *arrival]))
                return number(0)
            case "R":
                return number(1) + self.entropy.randbytes(command.number()) if self.has_entropy else number(0)
            case "E" | "P":
                self.write_flash(command.number(), self.flash_after(command))
                return number(0)
            case "S":
                return self.read_sensor(command.number())
            case "D":
                self.pending.popleft()
                self.discarded.append(command.fields[0].decode())
                return b""
            case "C":
                self.leader = command.fields[0].decode().removeprefix("https://")
                self.tls = ssl.create_default_context(cadata=command.fields[1].decode())
                assert self.site.servers["leader"].url == f"http://{self.leader}/readyz"
                return b""
            case "M":
                status, self.reply = self.post(command.fields[0].decode(), command.fields[1])
                return number(len(self.reply)) + number(status)
            case "B":
                return self.reply
            case "V":
                self.keys.add(key := command.fields[0].decode())
                voucher = self.site.run("voucher", "devices", "--stream", self.stream, "--key", key).encode() + b"\0"
                return number(len(voucher)) + voucher if len(voucher) <= command.number(1) else number(0)
        raise AssertionError(f"the firmware has halted: {command.fields[0].decode()}")

    def read_flash(self, offset: int, length: int) -> bytes:
        with self.flash.open("rb") as flash:
            return os.pread(flash.fileno(), length, offset)

    def write_flash(self, offset: int, data: bytes) -> None:
        with self.flash.open("r+b") as flash:
            os.pwrite(flash.fileno(), data, offset)

    def flash_after(self, command: Command) -> bytes:
        """What an erasure or a write leaves at its offset. As in NOR flash, a write can only clear bits."""
        if command.letter == "E":
            return b"\xff" * SECTOR
        before = self.read_flash(command.number(), len(command.fields[1]))
        return bytes(old & new for old, new in zip(before, command.fields[1], strict=True))

    def read_sensor(self, stored: int) -> bytes:
        assert stored >= len(self.acknowledged), "the meter has lost a reading that it acknowledged"
        assert stored <= len(self.acknowledged) + 1, "the meter has counted a reading twice"
        if stored > len(self.acknowledged):
            self.acknowledged.append(self.pending.popleft())
        if not self.pending or self.pending[0].time > self.now:
            return number(0)
        return number(1) + struct.pack("<q16s", self.pending[0].time, self.pending[0].kwh.encode())

    def post(self, path: str, body: bytes) -> tuple[int, bytes]:
        if not self.is_online:
            return 0, b""
        connection = http.client.HTTPSConnection(self.leader, context=self.tls)
        try:
            connection.request("POST", path, body, {"content-type": "application/vnd.veilsum"})
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()
