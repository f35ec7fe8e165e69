"""`pg_catalog` and `information_schema`: small tables in a DuckDB of their own, on which clients' real queries run."""

from __future__ import annotations

import re
import threading
from dataclasses import dataclass
from importlib import resources

import duckdb
import pyarrow as pa

from veilsum._schema import Column
from veilsum._session import Session
from veilsum.console.postgres._catalog_dialect import catalog_sql
from veilsum.console.postgres._problems import PAST_A_LIMIT, Problem, code_of
from veilsum.console.postgres._settings import Settings
from veilsum.console.postgres._syntax import Node, at, levels, quoted
from veilsum.console.postgres._types import BY_OID, type_of

_SCRIPT = resources.files(__package__).joinpath("catalog.sql").read_text()
_TABLES = {*re.findall(r"CREATE TABLE pg\.(\w+)", _SCRIPT), "pg_settings"}
_FUNCTIONS = {*re.findall(r"CREATE MACRO (\w+)", _SCRIPT), "version", "current_database", "current_setting"}
_WORDS = _TABLES | set(
    "pg_catalog information_schema regclass regtype regnamespace current_schema current_user session_user".split()
)

_SANDBOX: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "256MB",
    "threads": 1,
}
_MAX_SECONDS = 30
_MAX_BYTES = 64 << 20
_FIRST_OID = 16385
_LISTED_CATEGORIES = 20


@dataclass(frozen=True)
class _Relation:
    """`kind` is `r` for a table and `v` for a view."""

    name: str
    kind: str
    description: str
    columns: pa.Schema
    column_descriptions: dict[str, str]


class Catalog:
    """It is built again when a view or an amendment has changed what there is. A name keeps its OID."""

    def __init__(self, session: Session) -> None:
        self._session, self._lock = session, threading.Lock()
        self._oids: dict[str, int] = {}
        self._built: tuple[list[_Relation], duckdb.DuckDBPyConnection] | None = None

    def answer(self, statement: list[Node], settings: Settings) -> pa.Table | None:
        """`None` if the statement is not for the catalogue."""
        if not _may_concern_it(statement) or (sql := catalog_sql(statement, settings, _TABLES)) is None:
            return None
        database = self._database()
        with database.cursor() as cursor:
            timer = threading.Timer(_MAX_SECONDS, cursor.interrupt)
            timer.daemon = True
            timer.start()
            try:
                return _selected(cursor, sql)
            except duckdb.InterruptException:
                raise Problem("57014", f"a query of the catalogue took {_MAX_SECONDS} s", "simplify it") from None
            except (duckdb.Error, OSError) as error:
                cause = str(error).split("\n")[0]
                raise Problem(code_of(cause), cause, "this port has only a part of PostgreSQL's catalogue") from None
            finally:
                timer.cancel()

    def _database(self) -> duckdb.DuckDBPyConnection:
        relations = _relations(self._session)
        with self._lock:
            if self._built is None or self._built[0] != relations:
                for relation in relations:
                    self._oids.setdefault(relation.name, _FIRST_OID + len(self._oids))
                self._built = relations, _built(relations, self._oids, self._session.schema.zone)
            return self._built[1]


def _may_concern_it(statement: list[Node]) -> bool:
    """A quick test, which spares most statements a full parse."""
    return any(
        node.identifier in _WORDS or (at(nodes, place + 1).key == "(" and node.identifier in _FUNCTIONS)
        for nodes in levels(statement)
        for place, node in enumerate(nodes)
    )


def _selected(cursor: duckdb.DuckDBPyConnection, sql: str) -> pa.Table:
    if [statement.type for statement in cursor.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
        raise Problem("25006", "the catalogue can only be read", "use SELECT")
    reader = cursor.sql(sql).to_arrow_reader(2048)
    batches, size = [], 0
    for batch in reader:
        batches.append(batch)
        if (size := size + batch.nbytes) > _MAX_BYTES:
            raise Problem(PAST_A_LIMIT, f"a result from the catalogue is over {_MAX_BYTES >> 20} MB", "add a LIMIT")
    return pa.Table.from_batches(batches, reader.schema)


def _relations(session: Session) -> list[_Relation]:
    schema, relations = session.schema, {}
    for name, columns in session.views().items():
        relations[name] = _Relation(name, "v", "Stored answers, which cost nothing to read", columns, {})
    for name, columns in session.tables().items():
        relations[name] = _Relation(name, "r", "One of the analyst's own tables", columns, {})
    relations.pop("readings", None)
    if not schema.is_noisy:
        description = f"The readings of the task {schema.name}. Only aggregates can be selected"
        roles = {column.name: _description(column) for column in schema.columns}
        relations["readings"] = _Relation("readings", "r", description, schema.readings, roles)
    return list(relations.values())


def _description(column: Column) -> str:
    if column.categories:
        more = ", ..." * (len(column.categories) > _LISTED_CATEGORIES)
        return f"{column.role}: {', '.join(column.categories[:_LISTED_CATEGORIES])}{more}"
    return f"{column.role}: {column.range[0]} to {column.range[-1]}" if column.range else column.role


def _built(relations: list[_Relation], oids: dict[str, int], zone: str) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(":memory:", config=_SANDBOX)
    types = [
        (kind.oid, kind.name, kind.title, kind.size, kind.category, kind.array_oid, getattr(kind.element, "oid", 0))
        for kind in BY_OID.values()
    ]
    columns = [
        (oids[relation.name], place, column.name, type_of(column.type).oid, _modifier(column.type))
        + (relation.column_descriptions.get(column.name),)
        for relation in relations
        for place, column in enumerate(relation.columns, 1)
    ]
    given: dict[str, tuple[str, list[tuple[object, ...]]]] = {
        "given_types": (
            "oid INT, name TEXT, title TEXT, size INT, category TEXT, array_oid INT, element_oid INT",
            list(types),
        ),
        "given_relations": (
            "oid INT, name TEXT, kind TEXT, description TEXT",
            [(oids[it.name], it.name, it.kind, it.description) for it in relations],
        ),
        "given_columns": (
            "relation INT, place INT, name TEXT, type INT, modifier INT, description TEXT",
            list(columns),
        ),
    }
    for name, (declaration, rows) in given.items():
        database.execute(f"CREATE TABLE {name} ({declaration})")
        if rows:
            by_column = [list(cells) for cells in zip(*rows, strict=True)]
            database.execute(f"INSERT INTO {name} SELECT {', '.join(['unnest(?)'] * len(by_column))}", by_column)
    database.execute(_SCRIPT)
    database.execute(f"SET GLOBAL TimeZone = {quoted(zone)}; SET GLOBAL integer_division = true")
    database.execute("SET lock_configuration = true")
    return database


def _modifier(kind: pa.DataType) -> int:
    """How PostgreSQL packs a `numeric`'s precision and scale."""
    return (kind.precision << 16 | kind.scale) + 4 if isinstance(kind, (pa.Decimal128Type, pa.Decimal256Type)) else -1
