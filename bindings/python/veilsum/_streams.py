"""The main job: in one process, and as a device or an analyst of a deployment."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING

import pyarrow as pa

from veilsum import _native
from veilsum._answers import notes_of, table
from veilsum._frames import Data, Path, inputs
from veilsum._notes import tell
from veilsum._session import Session
from veilsum._terms import Terms
from veilsum.errors import UploadError

if TYPE_CHECKING:
    from veilsum._native import _Input, _Report

StreamId = str | int | Sequence[str | int]


def run(
    task: Path,
    readings: Data | Sequence[Data],
    sql: str,
    streams: Data | None = None,
    request: str | int | None = None,
    *,
    epsilon: float | Decimal | None = None,
    error: str | float | Decimal | None = None,
    split: Sequence[float | Decimal] | None = None,
    stream: str | None = None,
    tables: Mapping[str, Data] | None = None,
) -> pa.Table:
    """Encrypts `readings` and answers `sql`, with every role in this process, as `veilsum run` does.

    `task` is a task file's path, or its text. `readings` and `streams` are paths of tables, or frames.
    `stream` is the id of the one stream that the readings are of, where they have no column for it.
    `request` is the purpose that is put to the streams' consent, and `epsilon` what the query spends in dp mode.
    In its place, `error` such as "2%" or 500 spends the least that reaches it. `split` weights each aggregate's share.
    `tables` names paths or frames that the SQL may join to `readings`.
    """
    core = _native.Core.in_process(_task(task), inputs(readings, streams, stream))
    return _told(
        Session(lambda: core, None, tables, reads_files=True).query(sql, Terms(request, epsilon, error, split))
    )


@dataclass(frozen=True)
class Upload:
    """Rows by outcome, where a row is one stream in one round.

    Those that are `held` count once both operators admit them, and those that are `late` are past retention.
    Only the leader has those that are `received`, and those that are `open` wait on the gateway for their round to end.
    Rows of a stream that has left are `withdrawn` or `erased`. Those that a restored gateway cannot compare with what
    the servers have are `skipped`.
    """

    accepted: int
    repeated: int
    late: int
    refused: int
    received: int
    open: int = 0
    withdrawn: int = 0
    skipped: int = 0
    held: int = 0
    erased: int = 0


class Device:
    """The devices of a gateway's folder, which may be just one. It retries for `retry_for` seconds."""

    def __init__(self, folder: Path, *, retry_for: float = 15) -> None:
        self._place = (os.path.abspath(folder), retry_for)
        _native.check_folder(folder, False, retry_for)

    def upload(
        self,
        readings: Data | Sequence[Data] = (),
        streams: Data | None = None,
        *,
        revise: bool = False,
        re_enrol_from: str | date | None = None,
        rejoin: Sequence[StreamId] = (),
        stream: str | None = None,
    ) -> Upload:
        """Enrols new streams, encrypts new readings and sends the outbox, as `veilsum upload` does.

        With `revise`, a changed value replaces the earlier one. `rejoin` lists the withdrawn or erased streams that
        come back at `re_enrol_from`. It raises `UploadError` if any row is late or refused, and still takes the others.
        """
        if isinstance(rejoin, str):
            raise TypeError(f"rejoin is a list of streams, such as [{rejoin!r}]")
        rejoining = [_parts(returning) for returning in rejoin]
        if rejoining and re_enrol_from is None:
            raise TypeError("rejoin needs re_enrol_from, the time at which the streams come back")
        time = None if re_enrol_from is None else _time(re_enrol_from)
        return _upload(_native.upload(*self._place, inputs(readings, streams, stream), (time, rejoining), revise))

    def withdraw(self, stream: StreamId, from_time: str | date) -> None:
        """Takes a stream out of the totals from a time on. A composite id is a list."""
        _upload(_native.withdraw(*self._place, _parts(stream), _time(from_time)))

    def erase(self, stream: StreamId) -> None:
        """Takes a stream out of every round, off this gateway at once, and off the servers within `erase_within`."""
        _upload(_native.erase(*self._place, _parts(stream)))

    def voucher(self, stream: StreamId, key: str, *, valid_for: timedelta = timedelta(days=1)) -> str:
        """Lets the device with this public key enrol itself as `stream`, as `veilsum voucher` does.

        It asks no server and opens no database, so any number of threads and processes may call it at once.
        """
        return _native.voucher(self._place[0], _parts(stream), key, valid_for.total_seconds())


class Analyst:
    """The analyst of a deployment whose folder this is. It retries for `retry_for` seconds."""

    def __init__(self, folder: Path, *, retry_for: float = 3) -> None:
        self._place = (os.path.abspath(folder), retry_for)
        _native.check_folder(folder, True, retry_for)

    def query(
        self,
        sql: str,
        *,
        request: str | int | None = None,
        epsilon: float | Decimal | None = None,
        error: str | float | Decimal | None = None,
        split: Sequence[float | Decimal] | None = None,
        fresh: bool = False,
        tables: Mapping[str, Data] | None = None,
    ) -> pa.Table:
        """Answers `sql`. In dp mode a repeated question gets its earlier answer, and `fresh` pays for a new one."""
        return _told(self._session(tables).query(sql, Terms(request, epsilon, error, split, fresh)))

    def would_seal(
        self,
        sql: str,
        *,
        request: str | int | None = None,
        epsilon: float | Decimal | None = None,
        tables: Mapping[str, Data] | None = None,
    ) -> str | None:
        """In words, the rounds in which later changes would be held, if there are new ones. It changes nothing."""
        return self._session(tables).would_seal(sql, Terms(request, epsilon))

    def budget(self, *, queries: bool = False) -> pa.Table:
        """What each period has spent and has left, in dp mode; or with `queries`, which queries spent what."""
        return table(_native.budget(*self._place, queries))

    def add_view(
        self,
        name: str,
        sql: str,
        *,
        request: str | int | None = None,
        epsilon: float | Decimal | None = None,
        split: Sequence[float | Decimal] | None = None,
        from_time: str | date | None = None,
    ) -> None:
        """Saves a query that is grouped by a bucket of time, as `veilsum view add` does. `epsilon` is for a period."""
        time = None if from_time is None else _time(from_time)
        tell(_native.add_view(*self._place, name, Terms(request, epsilon, None, split).asking(sql), time))

    def refresh_views(self, *names: str) -> dict[str, int]:
        """Asks for the new buckets of these views, or of all, and returns how many each has gained.

        If any view fails, the others are still refreshed. The first error is then raised, and any others are logged.
        """
        refreshed = _native.refresh_views(*self._place, list(names))
        tell(note for _, _, notes, _ in refreshed for note in notes)
        if problems := [problem for *_, problem in refreshed if problem is not None]:
            tell(map(str, problems[1:]))
            raise problems[0]
        return {name: buckets for name, buckets, *_ in refreshed}

    def view(self, name: str) -> pa.Table:
        """The rows that a view has kept. This costs nothing, and asks no server."""
        return table(_native.read_view(self._place[0], name))

    def views(self) -> pa.Table:
        """A row for each view. A note says if the budget cannot pay for their next buckets."""
        return table(_native.list_views(*self._place))

    def drop_view(self, name: str) -> None:
        """Deletes a view and its rows. This refunds nothing."""
        _native.drop_view(self._place[0], name)

    def _session(self, tables: Mapping[str, Data] | None) -> Session:
        return Session.deployed(self._place[0], tables, retry_for=self._place[1], reads_files=True)


@dataclass(frozen=True)
class Admitted:
    """The changes that an operator has admitted, and whether they are known to count now."""

    readings: int
    streams: int
    erasures: int
    is_in_force: bool


@dataclass(frozen=True)
class Amended:
    """The version of the task that an operator has approved, and whether it is known to be in force."""

    version: int
    is_in_force: bool


def admit(server: Path) -> Admitted:
    """Approves what the running server whose folder this is holds now, as `veilsum admit` does."""
    return Admitted(*_native.admit(server))


def amend(server: Path, new_task: Path, from_time: str | date) -> Amended:
    """Approves a task file, or its text, at the running server whose folder this is, as `veilsum amend` does."""
    return Amended(*_native.amend(server, _task(new_task), _time(from_time)))


def _task(task: Path) -> _Input:
    if not isinstance(task, (str, os.PathLike)):
        raise TypeError(f"task must be a path or a task's text, not {type(task).__name__}")
    return ("the task", task.encode()) if isinstance(task, str) and "\n" in task else task


def _told(answer: pa.Table) -> pa.Table:
    tell(notes_of(answer))
    return answer


def _parts(stream: StreamId) -> list[str]:
    parts = stream if isinstance(stream, Sequence) and not isinstance(stream, str) else [stream]
    return [str(part) for part in parts]


def _time(time: str | date) -> str:
    return time.isoformat() if isinstance(time, date) else time


def _upload(report: _Report) -> Upload:
    counts, notes, problems = report
    tell(notes)
    if problems:
        raise UploadError("\n".join(problems), Upload(*counts))
    return Upload(*counts)
