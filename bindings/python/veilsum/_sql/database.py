"""DuckDB, shut off from files, extensions and the network."""

from __future__ import annotations

import functools
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from veilsum._sql import tree
from veilsum._sql.refusals import NOT_VALID, UnanswerableError, refusal, too_complex
from veilsum._sql.tree import READING, READINGS, Node

_MAX_SQL_BYTES = 2_000_000

_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Answers are never spilled to disk.
    "temp_directory": "",
}

_EXAMPLE = "write a query such as: SELECT time::date AS day, COUNT(*) FROM readings GROUP BY day"


@functools.cache
def _database(zone: str, _process: int) -> duckdb.DuckDBPyConnection:
    """Opening one takes longer than most statements. Its threads do not survive a fork."""
    database = duckdb.connect(config=_SETTINGS)
    database.execute("SET GLOBAL TimeZone = '" + zone.replace("'", "''") + "'")
    # The calendar would otherwise follow the machine's locale.
    database.execute("SET GLOBAL Calendar = 'gregorian'")
    database.execute("SET lock_configuration = true")
    return database


@functools.cache
def _functions() -> tuple[set[str], set[str]]:
    """The names of aggregates, and of functions that differ from call to call."""
    sql = """SELECT list(function_name) FILTER (function_type = 'aggregate'),
        list(function_name) FILTER (stability = 'VOLATILE') FROM duckdb_functions()"""
    with _database("UTC", os.getpid()).cursor() as connection:
        ((aggregates, volatile),) = connection.execute(sql).fetchall()
    return set(aggregates), set(volatile)


def is_aggregate(node: Node) -> bool:
    return node.get("class") == "FUNCTION" and node["function_name"] in _functions()[0]


def is_volatile(node: Node) -> bool:
    return node.get("class") == "FUNCTION" and node["function_name"] in _functions()[1]


def without_explain(sql: str) -> tuple[str, bool]:
    """The statement, and whether `EXPLAIN` came before it."""
    if len(data := sql.encode()) > _MAX_SQL_BYTES:
        raise too_complex()
    starts = [start for start, _ in duckdb.tokenize(sql)[:2]]
    if len(starts) == 2 and data[starts[0] : starts[1]].lower().split()[:1] == [b"explain"]:
        return data[starts[1] :].decode(), True
    return sql, False


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        # Any line that it quotes is of rewritten SQL.
        cause = " ".join(str(error).split("\n\nLINE ")[0].split("\n")).replace(READING, READINGS)
        raise refusal(f"DuckDB cannot run the query: {cause}", "correct the SQL; DuckDB's manual has it all") from None


class Workspace:
    """The tables and CTEs of one statement, which no other sees."""

    def __init__(self, zone: str) -> None:
        self._connection, self._numbers = _database(zone, os.getpid()).cursor(), itertools.count()
        # By unique names, each after those that it uses. No query holds its own, so any part can be run alone.
        self.ctes: dict[str, Node] = {}

    def close(self) -> None:
        self._connection.close()

    def new_name(self, kind: str) -> str:
        return f"§{kind}{next(self._numbers)}"

    def parse(self, sql: str) -> Node:
        def placeless(node: Node) -> Node:
            return {field: value for field, value in node.items() if not field.startswith("query_location")}

        parsed = json.loads(self._call("json_serialize_sql", sql), object_hook=placeless)
        if parsed["error"] and parsed["error_type"] == "parser":
            raise refusal(f"{NOT_VALID}: {parsed['error_message']}", _EXAMPLE)
        if parsed["error"] and "pivot" in sql.lower():
            raise refusal("a PIVOT must list its columns", "name them, as in ON tariff IN ('flat', 'night')")
        if parsed["error"]:
            raise refusal("only SELECT can be run, as nothing here can be changed", _EXAMPLE)
        if len(statements := parsed["statements"]) != 1:
            raise refusal(f"there are {len(statements)} statements, and one is needed", _EXAMPLE)
        query: Node = statements[0]["node"]
        return query

    def template(self, expression: str, *operands: Node) -> Node:
        """The tree of `expression`, with the operands in place of `$1`, `$2` and so on."""

        def operand(node: Node) -> Node | None:
            return tree.named(operands[int(node["identifier"]) - 1], "") if node.get("class") == "PARAMETER" else None

        return tree.replaced(self.parse(f"SELECT {expression}")["select_list"][0], operand)

    def text(self, expression: Node) -> str:
        """An expression as DuckDB prints it, which is also the name that it gives its column."""
        return self._printed(tree.select([tree.named(expression, "")])).removeprefix("SELECT ")

    def sql(self, query: Node) -> str:
        """A part of the statement, with the CTEs that it needs."""
        used = self.tables_of(query)
        ctes = [{"key": name, "value": cte} for name, cte in self.ctes.items() if name in used]
        return self._printed({**query, "cte_map": {"map": ctes}})

    def tables_of(self, node: Node) -> set[str]:
        """The names of all that `node` reads, also through CTEs."""
        found, pending = set[str](), [node]
        while pending:
            names = {own["table_name"] for own in tree.walk(pending.pop()) if tree.is_table(own)} - found
            found |= names
            pending.extend(self.ctes[name] for name in names if name in self.ctes)
        return found

    def describe(self, query: Node) -> list[tuple[str, str]]:
        """Each column's name and type. This runs nothing."""
        with _refusing():
            relation = self._connection.sql(self.sql(query))
            return list(zip(relation.columns, map(str, relation.types), strict=True))

    def binds(self, query: Node) -> bool:
        """Whether it means something without any query around it."""
        try:
            return bool(self.describe(query))
        except UnanswerableError:
            return False

    def types(self, expressions: Sequence[Node], source: Node) -> list[str]:
        query = tree.select((tree.named(own, "") for own in expressions), source)
        return [kind for _, kind in self.describe(query)] if expressions else []

    def fetch(self, query: Node, limit: int) -> pa.Table:
        with _refusing():
            rows: pa.Table = self._connection.sql(self.sql(query)).limit(limit).to_arrow_table()
        return rows

    def register(self, name: str, rows: pa.Table) -> None:
        with _refusing():
            self._connection.register(name, rows)

    def view(self, name: str, sql: str) -> None:
        with _refusing():
            self._connection.execute(f"CREATE OR REPLACE TEMP VIEW {tree.quoted(name)} AS {sql}")

    def store(self, name: str, query: Node) -> None:
        with _refusing():
            self._connection.execute(f"CREATE TEMP TABLE {tree.quoted(name)} AS {self.sql(query)}")

    def unreadable(self, name: str, columns: Sequence[tuple[str, str]]) -> None:
        """A table that gives names and types to SQL, and fails if it is ever read, rather than seem empty."""
        items = ", ".join(f"NULL::{kind} AS {tree.quoted(column)}" for column, kind in columns)
        self.view(name, f"SELECT {items} WHERE error('single rows of readings cannot be read')")

    def _printed(self, query: Node) -> str:
        return self._call("json_deserialize_sql", json.dumps({"error": False, "statements": [{"node": query}]}))

    def _call(self, function: str, argument: str) -> str:
        with _refusing():
            return str(self._connection.execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0])
