"""The SQLAlchemy dialect, for versions 1.4 and 2: `veilsum:///ANALYST?request=...&epsilon=...&table.NAME=PATH`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import duckdb
import pyarrow as pa
from sqlalchemy import exc, types, util
from sqlalchemy.dialects.postgresql import INTERVAL
from sqlalchemy.engine import URL, default
from sqlalchemy.sql import compiler

import veilsum
from veilsum._dbapi_types import Description, description

# SQLAlchemy's hooks differ in their types between versions, and many have none.
# ruff: noqa: ANN401
# mypy: allow-untyped-calls

_SCHEMA = "main"

_OPTIONS: dict[str, Callable[[str], object]] = {
    "request": str,
    "epsilon": str,
    "error": str,
    "retry_for": float,
    "reads_files": util.asbool,
}

_TYPES: dict[str, types.TypeEngine[Any]] = {
    "BOOLEAN": types.BOOLEAN(),
    "BIGINT": types.BIGINT(),
    "DOUBLE": types.Float(),
    "VARCHAR": types.VARCHAR(),
    "BLOB": types.BLOB(),
    "DATE": types.DATE(),
    "TIME": types.TIME(),
    "TIMESTAMP": types.TIMESTAMP(),
    "TIMESTAMPTZ": types.TIMESTAMP(timezone=True),
    "INTERVAL": INTERVAL(),
}


class _Compiler(compiler.SQLCompiler):
    def limit_clause(self, select: Any, **options: Any) -> str:
        """The default writes `LIMIT -1` before an offset that stands alone."""
        clauses = {"LIMIT": select._limit_clause, "OFFSET": select._offset_clause}
        return "".join(f" {word} {self.process(own, **options)}" for word, own in clauses.items() if own is not None)

    def visit_now_func(self, function: Any, **options: Any) -> str:
        return "now()"


class _TypeCompiler(compiler.GenericTypeCompiler):
    def visit_float(self, type_: Any, **options: Any) -> str:
        """In DuckDB, a FLOAT has only seven digits."""
        return "DOUBLE"

    def visit_TIMESTAMP(self, type_: Any, **options: Any) -> str:
        return "TIMESTAMPTZ" if type_.timezone else "TIMESTAMP"

    visit_datetime = visit_TIMESTAMP

    def visit_INTERVAL(self, type_: Any, **options: Any) -> str:
        return "INTERVAL"


class _Preparer(compiler.IdentifierPreparer):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.reserved_words = compiler.RESERVED_WORDS | _keywords()


@functools.cache
def _keywords() -> set[str]:
    sql = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category IN ('reserved', 'type_function')"
    with duckdb.connect() as database:
        return {word for (word,) in database.execute(sql).fetchall()}


class Dialect(default.DefaultDialect):
    """Connecting, pinging and reflecting ask no server. `execution_options(epsilon=...)` pays for one statement."""

    name = "veilsum"
    driver = "veilsum"
    statement_compiler = _Compiler
    type_compiler = _TypeCompiler
    preparer = _Preparer
    # Otherwise a duration would be sent as a time after 1970.
    colspecs = {types.Interval: INTERVAL}
    supports_statement_cache = True
    supports_native_boolean = True
    supports_native_decimal = True
    supports_alter = False
    postfetch_lastrowid = False
    div_is_floordiv = False

    @classmethod
    def import_dbapi(cls) -> ModuleType:
        return veilsum

    # Its name in version 1.4.
    dbapi = import_dbapi  # type: ignore[assignment]

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        if not url.database or url.host or url.port or url.username or url.password:
            fix = "write veilsum:///relative/path or veilsum:////absolute/path"
            raise exc.ArgumentError(f"the URL must name the analyst's folder, and no host or user\n  fix: {fix}")
        # Whoever types SQL into a tool such as Superset need not be the analyst, whose files these are.
        options: dict[str, Any] = {"reads_files": False, "tables": {}}
        for key, value in url.query.items():
            if not isinstance(value, str):
                raise exc.ArgumentError(f"the URL gives {key} twice\n  fix: keep one")
            if key.startswith("table."):
                options["tables"][key.removeprefix("table.")] = _absolute(value)
                continue
            try:
                options[key] = _OPTIONS[key](value)
            except (KeyError, ValueError):
                fix = "the options are request, epsilon, error, retry_for=SECONDS, reads_files=true and table.NAME=PATH"
                raise exc.ArgumentError(f"the URL cannot have {key}={value}\n  fix: {fix}") from None
        return [_absolute(url.database)], options

    def do_execute(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        options = context.execution_options if context else {}
        cursor.execute(statement, parameters or None, epsilon=options.get("epsilon"), error=options.get("error"))

    def do_execute_no_params(self, cursor: Any, statement: str, context: Any = None) -> None:
        self.do_execute(cursor, statement, None, context)

    def do_ping(self, dbapi_connection: Any) -> bool:
        return not dbapi_connection.closed

    def _get_default_schema_name(self, connection: Any) -> str:
        return _SCHEMA

    def get_schema_names(self, connection: Any, **options: Any) -> list[str]:
        return [_SCHEMA]

    def get_table_names(self, connection: Any, schema: str | None = None, **options: Any) -> list[str]:
        return list(connection.connection.tables()) if schema in (None, _SCHEMA) else []

    def get_view_names(self, connection: Any, schema: str | None = None, **options: Any) -> list[str]:
        return list(connection.connection.views()) if schema in (None, _SCHEMA) else []

    def has_table(self, connection: Any, table_name: str, schema: str | None = None, **options: Any) -> bool:
        return _columns(connection, table_name, schema) is not None

    def get_columns(self, connection: Any, table_name: str, schema: str | None = None, **options: Any) -> list[Any]:
        if (columns := _columns(connection, table_name, schema)) is None:
            raise exc.NoSuchTableError(table_name)
        described = description(columns)
        return [{"name": own.name, "type": _type(own), "nullable": True, "default": None} for own in described]

    def get_pk_constraint(self, connection: Any, table_name: str, schema: str | None = None, **options: Any) -> Any:
        return {"name": None, "constrained_columns": []}

    def get_indexes(self, connection: Any, table_name: str, schema: str | None = None, **options: Any) -> list[Any]:
        return []

    get_foreign_keys = get_unique_constraints = get_check_constraints = get_indexes


def _absolute(path: str) -> str:
    """A pool connects again later, when the program may be in another folder."""
    return os.path.abspath(os.path.expanduser(path))


def _columns(connection: Any, name: str, schema: str | None) -> pa.Schema | None:
    listings = [connection.connection.tables, connection.connection.views] if schema in (None, _SCHEMA) else []
    found = (columns for listed in listings for own, columns in listed().items() if own.lower() == name.lower())
    return next(found, None)


def _type(column: Description) -> types.TypeEngine[Any]:
    if column.type_code == "DECIMAL":
        return types.DECIMAL(column.precision, column.scale, asdecimal=False)
    return _TYPES.get(column.type_code, types.NullType())
