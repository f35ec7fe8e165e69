"""Runs the example firmware against two servers, and kills qemu at seeded moments. `scripts/test_c.sh` calls this.

Usage: cut_power.py VEILSUM [SEED]

Every reading that a meter has acknowledged must count once, and no mask may have left with two values.
"""

import random
import struct
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from emulated_meter import ADMISSION, SECTOR, UPLOAD, Command, Meter, Reading
from meter_site import HOUR, MINUTE, Site, days_ago, site_in, spelt

METERS = 3
HOURS = 12
# For each of the board's commands, the moment that it stands for, and the chance of a cut there.
CUTS = {
    "E": ("erasing flash", 0.03),
    "P": ("writing flash", 0.01),
    "M": ("before the leader has a request", 0.02),
    "B": ("before the meter has a reply", 0.02),
    "S": ("acknowledging a reading", 0.02),
    "V": ("asking for a voucher", 0.4),
    "T": ("computing", 0.004),
}
# Most requests are check-ins, so those that change something get a higher chance, and at least one cut.
STATEMENTS = {ADMISSION: ("an enrolment", 0.5), UPLOAD: ("an upload", 0.25)}

# An enrolment, a measure, a round and a generation.
Mask = tuple[bytes, int, int, int]


def ciphertexts(upload: bytes) -> Iterator[tuple[Mask, bytes]]:
    """Reads an upload as docs/formats.md lays it out."""
    version, enrolment, runs = struct.unpack_from("<xB16sI", upload)
    offset = 22
    for _ in range(runs):
        measure, first, width, words = struct.unpack_from("<HqHI", upload, offset)
        start, end = offset + 16, offset + 16 + 8 * words
        offset = end + (4 if version > 1 else 0)
        generation = int.from_bytes(upload[end:offset], "little")
        for step, place in enumerate(range(start, end, 8 * width)):
            yield (enrolment, measure, first + step, generation), upload[place : place + 8 * width]
    assert offset == len(upload)


class Trial:
    def __init__(self, site: Site, seed: int) -> None:
        self.site, self.rng, self.start = site, random.Random(seed), days_ago(3)
        self.masks: dict[Mask, bytes] = {}
        self.events: Counter[str] = Counter()
        self.drops_next_request = False

    def reading_in(self, hour: int) -> Reading:
        return Reading(hour * HOUR + self.rng.randrange(HOUR), f"{self.rng.randrange(1, 3000) / 1000:.3f}")

    def run_meter(self, stream: str) -> Meter:
        meter, first = Meter(self.site, stream, self.start), self.start // HOUR
        readings = [self.reading_in(first + self.rng.randrange(HOURS)) for _ in range(2 * HOURS)]
        meter.pending.extend(sorted([*readings, Reading(self.start + HOUR, "NaN")]))
        self.outage = self.start + self.rng.randrange(2, HOURS - 4) * HOUR
        while not self.run_until_cut(meter):
            pass
        assert not meter.pending and meter.discarded == ["not-a-number"], (meter.pending, meter.discarded)
        assert len(meter.keys) == 1, "the meter has shown a key that it then lost"
        assert b"\xff" * SECTOR in (meter.read_flash(0, SECTOR), meter.read_flash(SECTOR, SECTOR)), "an old state stays"
        return meter

    def run_until_cut(self, meter: Meter) -> bool:
        """Returns whether the meter has finished. Its last hours have no cuts, so that it can."""
        sending = b""
        with meter.powered() as commands:
            for command in commands:
                if command.letter == "Z" and meter.now > self.start + (HOURS + 3) * HOUR:
                    return True
                if command.letter == "M":
                    sending = command.statement()
                    self.capture(sending)
                moment, chance = CUTS.get(command.letter, ("", 0))
                if command.letter in "MB" and sending[:1] in STATEMENTS:
                    statement, chance = STATEMENTS[sending[:1]]
                    moment += f", for {statement}"
                    chance = chance if self.events[f"cuts: {moment}"] else 1
                if self.rng.random() < chance and meter.now < self.start + (HOURS + 1) * HOUR:
                    self.interrupt(meter, command, sending)
                    self.events[f"cuts: {moment}"] += 1
                    break
                meter.is_online = not self.outage <= meter.now < self.outage + 150 * MINUTE
                if command.letter == "M" and self.drops_next_request:
                    meter.is_online = self.drops_next_request = False
                meter.answer(command)
        return False

    def interrupt(self, meter: Meter, command: Command, sending: bytes) -> None:
        """Does what is left of a command when the power goes."""
        if command.letter == "T":
            meter.answer(command)
        elif command.letter in "EP":
            after = meter.flash_after(command)
            before, progress = meter.read_flash(command.number(), len(after)), self.rng.choice([0, 0.5, 0.99, 1])
            torn = (new if self.rng.random() < progress else old for old, new in zip(before, after, strict=True))
            meter.write_flash(command.number(), bytes(torn))
        elif command.letter in "MB" and sending[:1] == UPLOAD:
            # The round that has just left gets another value. A meter that forgot it had left would reuse its mask.
            (_, _, sent, _), _ = next(ciphertexts(sending))
            hour = self.start // HOUR + sent - min(mask[2] for mask in self.masks)
            if meter.now // HOUR - 3 <= hour < self.start // HOUR + HOURS and self.rng.random() < 0.6:
                # The sensor's first reading may be stored and not yet acknowledged, so it keeps its place.
                due = sum(reading.time <= meter.now for reading in meter.pending)
                meter.pending.insert(due, self.reading_in(hour))
                # Otherwise it would send the round again before it looks at its sensor.
                self.drops_next_request = True

    def capture(self, statement: bytes) -> None:
        for mask, words in ciphertexts(statement) if statement[:1] == UPLOAD else []:
            self.events["values sent again" if mask in self.masks else "revisions" if mask[3] else "first values"] += 1
            assert self.masks.setdefault(mask, words) == words, f"a mask has served two values: {mask}"

    def check_totals(self, meters: list[Meter]) -> None:
        expected = {self.start + hour * HOUR: Decimal(0) for hour in range(HOURS)}
        for reading in (reading for meter in meters for reading in meter.acknowledged):
            expected[reading.time // HOUR * HOUR] += Decimal(reading.kwh)
            self.events["acknowledged readings"] += 1
        filters = f"tariff = 'night' AND rooms = 3 AND time < '{spelt(self.start + HOURS * HOUR)}'"
        rows = self.site.query(f"SELECT SUM(kwh), COUNT(*) FROM readings WHERE {filters} GROUP BY time ORDER BY time")
        found = [(Decimal(total), int(count)) for total, count in rows]
        assert found == [(total, METERS) for total in expected.values()], (found, expected)


def check_without_entropy(site: Site) -> None:
    meter = Meter(site, "no-entropy", days_ago(1))
    meter.has_entropy = False
    with meter.powered() as commands:
        while (command := next(commands)).letter not in "HP":
            meter.answer(command)
    assert command.fields == [b"randomness"], "a meter has made keys without entropy"


def main() -> None:
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 1
    with tempfile.TemporaryDirectory() as folder, site_in(str(Path(sys.argv[1]).resolve()), Path(folder)) as site:
        site.build_firmware()
        check_without_entropy(site)
        trial = Trial(site, seed)
        trial.check_totals([trial.run_meter(f"meter-{seed}-{number}") for number in range(METERS)])
    for event, count in sorted(trial.events.items()):
        print(f"{count:5} {event}")
    needed = ["values sent again", "revisions", *(f"cuts: {CUTS[letter][0]}" for letter in "EP")]
    needed += [f"cuts: {CUTS[letter][0]}, for {name}" for letter in "MB" for name, _ in STATEMENTS.values()]
    assert all(trial.events[event] for event in needed), "this seed has missed a case"


if __name__ == "__main__":
    main()
