"""One client's messages, from its login on: simple queries, and the statements and portals of extended ones."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from veilsum.console.postgres import _arguments, _results
from veilsum.console.postgres._connection import Connection, Hooks, Outcome
from veilsum.console.postgres._inference import parameter_types
from veilsum.console.postgres._problems import PAST_A_LIMIT, PROTOCOL_VIOLATION, SYNTAX_ERROR, Problem, as_problem
from veilsum.console.postgres._queries import Queries
from veilsum.console.postgres._settings import DATABASE, REPORTED
from veilsum.console.postgres._syntax import Node, column_names, levels, parsed, printed, statements
from veilsum.console.postgres._types import Type

if TYPE_CHECKING:
    from veilsum._native import PostgresClient

_MAX_STATEMENTS = 2000
_MAX_PORTALS = 32
_MAX_PREPARED_TEXT = 16 << 20
_BATCH_ROWS = 2000


@dataclass
class _Statement:
    """`columns` are what the client was last told, and may rely on from then on."""

    sql: str
    parameters: list[_arguments.Parameter]
    columns: list[Type] | None = None


@dataclass
class _Portal:
    """It runs at its first Execute, and may be fetched over several."""

    statement: _Statement
    sql: str
    formats: list[int]
    columns: list[Type] | None
    outcome: Outcome | None = None
    rows_sent: int = 0


class Conversation:
    """`idle_since` is when it began to wait on its client, and `None` while it works for it."""

    def __init__(self, client: PostgresClient, queries: Queries, number: int) -> None:
        self._client, self._queries, self._number = client, queries, number
        self._connection = Connection(queries, Hooks(self._tell, self._deallocate, self._close_portal))
        self._statements: dict[str, _Statement] = {}
        self._portals: dict[str, _Portal] = {}
        self._reported: dict[str, str] = {}
        self._peeked: tuple[Any, ...] | None = None
        self.idle_since: float | None = None

    def serve(self) -> None:
        with contextlib.suppress(ConnectionError):
            try:
                self._greet()
                self._converse()
            except ConnectionError:
                raise
            except Exception as error:
                self._report("FATAL", as_problem(error))
            finally:
                self.hang_up()
                self._statements.clear()
                self._portals.clear()

    def turn_away(self, limit: int) -> None:
        with contextlib.suppress(ConnectionError):
            self._report("FATAL", Problem("53300", f"{limit} clients are running queries", "try again shortly"))
        self.hang_up()

    def hang_up(self) -> None:
        self._client.hang_up()

    def _greet(self) -> None:
        startup = self._client.startup
        if (database := startup.get("database") or startup.get("user")) != DATABASE:
            raise Problem("3D000", f'database "{database}" does not exist', f"connect to {DATABASE}")
        for warning in self._connection.settings.start(startup):
            self._tell("WARNING", warning)
        self._client.identify(self._number)
        self._ready()

    def _converse(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "query": self._query,
            "parse": self._parse,
            "bind": self._bind,
            "describe": self._describe,
            "execute": self._execute,
            "close": self._close,
            "flush": self._client.flush,
        }
        awaits_sync = False
        while True:
            name, *fields = self._peek()
            self._peeked = None
            if name == "invalid":
                raise Problem(PROTOCOL_VIOLATION, fields[0], "send shorter SQL, through a driver for PostgreSQL")
            if name in handlers and not awaits_sync:
                try:
                    handlers[name](*fields)
                except ConnectionError:
                    raise
                except Exception as error:
                    self._connection.fail()
                    self._report("ERROR", as_problem(error))
                    awaits_sync = name != "query"
            if name == "sync" or (name == "query" and not awaits_sync):
                awaits_sync = False
                self._ready()

    def _peek(self) -> tuple[Any, ...]:
        if self._peeked is None:
            self.idle_since = time.monotonic()
            self._peeked = self._client.receive()
            self.idle_since = None
        return self._peeked

    def _ready(self) -> None:
        settings = self._connection.settings.all()
        for name in REPORTED:
            if self._reported.get(name) != settings[name]:
                self._client.setting(name, settings[name])
        self._reported = settings
        if self._connection.status == "I":
            self._portals.clear()
        self._client.ready(self._connection.status)
        self._client.flush()

    def _report(self, severity: str, problem: Problem) -> None:
        self._client.report(severity, problem.code, problem.cause, problem.fix)
        self._client.flush()

    def _tell(self, severity: str, text: str) -> None:
        if self._connection.settings.wants(severity):
            self._client.report(severity, "01000" if severity == "WARNING" else "00000", text, None)

    def _query(self, sql: str) -> None:
        self._statements.pop("", None)
        found = _statements(sql)
        if not found:
            self._client.signal("empty")
        for nodes in found:
            portal = _Portal(_Statement("", []), "", [], None, self._connection.run(nodes))
            if portal.outcome and portal.outcome.rows is not None:
                portal.columns = self._send_columns(portal.statement, portal.outcome.rows.schema, [])
            self._fetch(portal, 0)

    def _parse(self, name: str, sql: str, oids: list[int]) -> None:
        self._statements.pop("", None)
        if name in self._statements:
            raise Problem("42P05", f'prepared statement "{name}" already exists', "close it first")
        held = sum(len(known) + len(it.sql) + len(it.parameters) for known, it in self._statements.items())
        if len(self._statements) >= _MAX_STATEMENTS or held + len(sql) > _MAX_PREPARED_TEXT:
            raise Problem(PAST_A_LIMIT, "this connection holds too many prepared statements", "close some")
        nodes, *others = _statements(sql) or [[]]
        if others:
            raise Problem(SYNTAX_ERROR, "a prepared statement cannot hold several statements", "send one at a time")
        self._statements[name] = _Statement(printed(nodes), parameter_types(nodes, oids, self._queries.column_types))
        self._client.signal("parsed")

    def _bind(
        self, name: str, source: str, formats: list[int], values: list[bytes | None], result_formats: list[int]
    ) -> None:
        statement = self._statement(source)
        self._portals.pop("", None)
        if name in self._portals:
            raise Problem("42P03", f'portal "{name}" already exists', "close it first")
        if len(self._portals) >= _MAX_PORTALS:
            raise Problem(PAST_A_LIMIT, f"this connection has {_MAX_PORTALS} portals open", "close some")
        self._portals[name] = _Portal(statement, _bound(statement, formats, values), result_formats, statement.columns)
        self._client.signal("bound")

    def _describe(self, target: str, name: str) -> None:
        # No reply is due before a Flush or a Sync, so this may wait to see what the client does next.
        following = self._peek()
        if target == "S":
            statement = self._statement(name)
            schema = self._statement_columns(statement, following[3:5] if following[:3:2] == ("bind", name) else ())
            self._client.parameters([parameter.oid for parameter in statement.parameters])
            statement.columns = self._send_columns(statement, schema, [])
        elif target == "P":
            portal = self._portal(name)
            if portal.outcome or following[:2] == ("execute", name):
                outcome = self._outcome(portal)
                schema = None if outcome is None or outcome.rows is None else outcome.rows.schema
            else:
                schema = self._columns(portal.sql)
            portal.columns = portal.statement.columns = self._send_columns(portal.statement, schema, portal.formats)
        else:
            raise Problem(PROTOCOL_VIOLATION, "Describe names neither a statement nor a portal")

    def _columns(self, sql: str) -> pa.Schema | None:
        return self._connection.columns(parsed(sql)) if sql else None

    def _statement_columns(self, statement: _Statement, coming: tuple[Any, ...]) -> pa.Schema | None:
        """The planner takes only whole statements, so this tries examples, and then any values that are `coming`."""
        failures = []
        for values in _arguments.examples(statement.parameters):
            try:
                return self._columns(_arguments.with_values(statement.sql, values))
            except Exception as error:
                failures.append(error)
        if coming:
            return self._columns(_bound(statement, *coming))
        raise failures[0]

    def _send_columns(self, statement: _Statement, schema: pa.Schema | None, formats: list[int]) -> list[Type] | None:
        if schema is None:
            self._client.signal("no data")
            return None
        types = _results.column_types(schema)
        names = column_names(parsed(statement.sql), schema.names, _has_parameter)
        described = zip(names, types, _each(formats, len(types)), strict=True)
        self._client.columns([(name.replace("\0", ""), kind.oid, kind.size, form) for name, kind, form in described])
        return types

    def _execute(self, name: str, max_rows: int) -> None:
        self._fetch(self._portal(name), max_rows)

    def _outcome(self, portal: _Portal) -> Outcome | None:
        if portal.outcome is None and portal.sql:
            portal.outcome = self._connection.run(parsed(portal.sql))
        return portal.outcome

    def _fetch(self, portal: _Portal, max_rows: int) -> None:
        outcome = self._outcome(portal)
        if outcome is None:
            self._client.signal("empty")
            return
        if outcome.rows is None:
            self._client.complete(outcome.tag)
            return
        rows = outcome.rows.slice(portal.rows_sent, max_rows if max_rows > 0 else None)
        types = portal.columns or _results.column_types(rows.schema)
        formats = _each(portal.formats, len(types))
        for first in range(0, len(rows), _BATCH_ROWS):
            batch = _results.encoded(rows.slice(first, _BATCH_ROWS), types, formats, self._queries.zone)
            self.idle_since = time.monotonic()
            self._client.rows(batch)
            self.idle_since = None
        portal.rows_sent += len(rows)
        if portal.rows_sent < len(outcome.rows):
            self._client.signal("suspended")
        else:
            self._client.complete(f"SELECT {len(rows)}" if outcome.tag == "SELECT" else outcome.tag)

    def _close(self, target: str, name: str) -> None:
        if target == "S":
            self._statements.pop(name, None)
        else:
            self._portals.pop(name, None)
        self._client.signal("closed")

    def _deallocate(self, name: str | None) -> None:
        if name is None:
            self._statements.clear()
        else:
            self._statement(name)
            del self._statements[name]

    def _close_portal(self, name: str | None) -> None:
        """Closing all spares the one that runs this, whose Execute may be still to come."""
        if name is None:
            running = self._peeked[1] if self._peeked and self._peeked[0] == "execute" else None
            self._portals = {known: portal for known, portal in self._portals.items() if known == running}
        else:
            self._portal(name)
            del self._portals[name]

    def _statement(self, name: str) -> _Statement:
        if name not in self._statements:
            raise Problem("26000", f'prepared statement "{name}" does not exist', "prepare it again")
        return self._statements[name]

    def _portal(self, name: str) -> _Portal:
        if name not in self._portals:
            raise Problem("34000", f'portal "{name}" does not exist', "fetch in parts only within a transaction")
        return self._portals[name]


def _statements(sql: str) -> list[list[Node]]:
    # The codec has put this character in place of any bytes that were not UTF-8.
    if "\ufffd" in sql:
        raise Problem("22021", "the SQL is not valid UTF-8", "set the client's encoding to UTF8")
    return statements(sql)


def _has_parameter(nodes: list[Node]) -> bool:
    return any(node.kind == "parameter" for level in levels(nodes) for node in level)


def _bound(statement: _Statement, formats: list[int], values: list[bytes | None]) -> str:
    if len(values) != len(statement.parameters):
        cause = f"the statement takes {len(statement.parameters)} parameters, and got {len(values)}"
        raise Problem(PROTOCOL_VIOLATION, cause, "pass one value for each")
    given = zip(statement.parameters, values, _each(formats, len(values)), strict=True)
    return _arguments.with_values(statement.sql, [_arguments.decoded(*argument) for argument in given])


def _each(formats: list[int], count: int) -> list[int]:
    """No format means text, and one stands for all."""
    each = formats if len(formats) > 1 else (formats or [0]) * count
    if len(each) != count or not set(each) <= {0, 1}:
        raise Problem(PROTOCOL_VIOLATION, f"the format codes do not fit {count} values")
    return each
