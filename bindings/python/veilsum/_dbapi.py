"""Connections and cursors, as PEP 249 has them."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NoReturn

import pyarrow as pa

from veilsum._answers import notes_of
from veilsum._dbapi_types import Description, description, rows_of
from veilsum._frames import Data, Path
from veilsum._notes import tell
from veilsum._parameters import Parameters, bound
from veilsum._session import Session
from veilsum._terms import Terms
from veilsum.errors import InterfaceError, NotSupportedError, ProgrammingError, QueryError

Row = tuple[Any, ...]

_NO_EPSILON = """in dp mode a question about `readings` spends budget, and this connection has no epsilon
  fix: read a view or one of your own tables, which is free; or give epsilon to connect(), to execute() or in the URL"""


def connect(
    analyst: Path,
    *,
    tables: Mapping[str, Data] | None = None,
    request: str | int | None = None,
    epsilon: float | Decimal | None = None,
    error: str | float | Decimal | None = None,
    retry_for: float = 3,
    reads_files: bool = True,
) -> Connection:
    """A connection for the analyst whose folder this is. It asks no server before its first query.

    In dp mode each new question spends `epsilon`, or what `error` takes. With neither, the connection spends nothing,
    and reads only views and `tables`. With `reads_files`, SQL may name a table's file in `FROM`.
    """
    session = Session.deployed(analyst, tables, retry_for=retry_for, reads_files=reads_files)
    return Connection(session, Terms(request, epsilon, error))


class Connection:
    """What `connect` returns. Threads may share one. It only reads, so it has no transactions."""

    def __init__(self, session: Session, terms: Terms) -> None:
        self._open_session: Session | None = session
        self._terms = terms

    @property
    def closed(self) -> bool:
        return self._open_session is None

    def cursor(self) -> Cursor:
        self._session()
        return Cursor(self)

    def execute(
        self,
        sql: str,
        parameters: Parameters | None = None,
        *,
        epsilon: float | Decimal | None = None,
        error: str | float | Decimal | None = None,
    ) -> Cursor:
        """`Cursor.execute` on a new cursor."""
        return self.cursor().execute(sql, parameters, epsilon=epsilon, error=error)

    def tables(self) -> dict[str, pa.Schema]:
        """The columns of `readings`, and of each of the analyst's own tables."""
        session = self._session()
        return {"readings": session.schema.readings, **session.tables()}

    def views(self) -> dict[str, pa.Schema]:
        """The columns of each view."""
        return self._session().views()

    def commit(self) -> None:
        self._session()

    def rollback(self) -> None:
        """Does nothing. In particular, budget that was spent stays spent."""
        self._session()

    def close(self) -> None:
        self._open_session = None

    def __enter__(self) -> Connection:
        self._session()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _session(self) -> Session:
        if (session := self._open_session) is None:
            raise InterfaceError("the connection is closed\n  fix: connect again")
        return session

    def _answer(self, sql: str, epsilon: float | Decimal | None, error: str | float | Decimal | None) -> pa.Table:
        session, terms = self._session(), self._terms
        if epsilon is not None or error is not None:
            terms = dataclasses.replace(terms, epsilon=epsilon, error=error)
        try:
            return session.query(sql, terms)
        except QueryError:
            # It is tried first because some statements about `readings` are free, such as DESCRIBE.
            if terms.epsilon is None and terms.error is None and session.schema.is_noisy and _is_question(session, sql):
                raise QueryError(_NO_EPSILON) from None
            raise


def _is_question(session: Session, sql: str) -> bool:
    """Whether `sql` is sound, and is for the servers."""
    try:
        session.columns(sql)
        return session.reads_readings(sql)
    except QueryError:
        return False


class Cursor:
    """One answer at a time. Its rows have floats in place of decimals, and `table` has the exact values."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self.description: Sequence[Description] | None = None
        self.rowcount = -1
        self._table: pa.Table | None = None
        self._rows: Iterator[Row] = iter(())
        self._is_closed = False

    @property
    def table(self) -> pa.Table:
        """The whole answer, as `Analyst.query` gives it, however many rows have been fetched."""
        self._check_open()
        if self._table is None:
            raise ProgrammingError("the cursor has no answer\n  fix: execute a query first")
        return self._table

    @property
    def notes(self) -> list[str]:
        """What the answer hides or assumes. These have also gone to the logger."""
        return [] if self._table is None else notes_of(self._table)

    def execute(
        self,
        sql: str,
        parameters: Parameters | None = None,
        *,
        epsilon: float | Decimal | None = None,
        error: str | float | Decimal | None = None,
    ) -> Cursor:
        """Answers one statement. `epsilon` or `error` takes the place of the connection's, for this one alone."""
        self._check_open()
        self._table, self.description, self.rowcount = None, None, -1
        table = self.connection._answer(bound(sql, parameters), epsilon, error)
        self._table, self._rows = table, rows_of(table)
        self.description, self.rowcount = description(table.schema), table.num_rows
        tell(self.notes)
        return self

    def executemany(self, sql: str, seq_of_parameters: Iterable[Parameters]) -> NoReturn:
        cause = "executemany() is for statements that write, and veilsum only reads"
        raise NotSupportedError(f"{cause}\n  fix: call execute() for each, or ask once with GROUP BY or IN ?")

    def fetchone(self) -> Row | None:
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """A negative size stands for all the rest."""
        size, rows = self.arraysize if size is None else size, self.table.num_rows
        return list(itertools.islice(self._rows, rows if size < 0 else min(size, rows)))

    def fetchall(self) -> list[Row]:
        return self.fetchmany(-1)

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 allows."""

    def close(self) -> None:
        self._is_closed, self._rows = True, iter(())

    def __iter__(self) -> Cursor:
        return self

    def __next__(self) -> Row:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row

    def __enter__(self) -> Cursor:
        self._check_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        self.connection._session()
        if self._is_closed:
            raise InterfaceError("the cursor is closed\n  fix: take another from the connection")
