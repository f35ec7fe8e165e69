"""A query of PostgreSQL's catalogue as one of the tables and macros in `catalog.sql`."""

from __future__ import annotations

import re
from collections.abc import Set
from dataclasses import replace

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from veilsum.console.postgres._dialect import translated
from veilsum.console.postgres._problems import UNSUPPORTED, Problem
from veilsum.console.postgres._settings import USER, Settings
from veilsum.console.postgres._syntax import Node, at, printed, quoted

# The functions that may stand in FROM. None of DuckDB's readers is among them.
_SOURCES = {"generate_series", "string_to_array", "parse_ident", "current_schemas", "pg_get_keywords"}
_REFERENCES = {"regclass": "relation", "regtype": "type", "regnamespace": "schema", "regrole": "role"}
_PLAIN_TYPES = {
    **dict.fromkeys(["name", "char", "bpchar", "regproc", "regprocedure", "sql_identifier"], "TEXT"),
    **dict.fromkeys(["oid", "xid"], "BIGINT"),
    **dict.fromkeys(["int2vector", "oidvector"], "BIGINT[]"),
}


def catalog_sql(statement: list[Node], settings: Settings, tables: Set[str]) -> str | None:
    """`None` if it reads only other tables than the catalogue's `tables`, or is no query in PostgreSQL's dialect."""
    try:
        query = sqlglot.parse_one(printed(_plain(translated(statement, settings))), read="postgres")
    except sqlglot.errors.SqlglotError:
        return None
    if not isinstance(query, exp.Query):
        return None
    query = normalize_identifiers(query, dialect="postgres")
    defined = {cte.alias for cte in query.find_all(exp.CTE)}
    named = [it for it in query.find_all(exp.Table) if _function_name(it) not in _SOURCES]
    named = [it for it in named if it.db or it.name not in defined]
    own = [it for it in named if it.db == "information_schema" or (not it.db and it.name in tables)]
    if not own and named:
        return None
    if other := next((it for it in named if not any(it is table for table in own)), None):
        if other.name.startswith("pg_"):
            raise Problem("42P01", f'relation "{other.name}" does not exist', "this port has a part of the catalogue")
        raise Problem(UNSUPPORTED, f"the catalogue cannot be joined to {other.this}", "ask separately")
    for table in own:
        _relocate(table, settings)
    # Deepest first, so that each rewrite takes operands that are already rewritten.
    for node in reversed(list(query.walk())):
        if (rewritten := _rewritten(node)) is not None:
            node.replace(rewritten)
    return query.sql("duckdb", identify=True, unsupported_level=sqlglot.ErrorLevel.IGNORE)


def _plain(nodes: list[Node]) -> list[Node]:
    """Without collations and the long forms of operators, and with types that DuckDB has."""
    done: list[Node] = []
    for place, node in enumerate(nodes):
        before = at(done, len(done) - 1)

        if before.key == "collate":
            done.pop()
        elif before.key == "operator" and node.key == "(":
            done[-1] = Node("sql", printed(node.children) + " ", " ")
        elif (
            before.key == "."
            and at(done, len(done) - 2).identifier == "information_schema"
            and at(nodes, place + 1).key == "("
        ):
            done[-2:] = [replace(node, lead=" ")]
        elif before.key == "as" and node.kind == "word" and at(nodes, place + 1).key in (",", "from"):
            # PostgreSQL takes any keyword as an alias.
            done.append(Node("name", quoted(node.key, '"'), node.lead))
        elif before.key == "::" and node.identifier in _PLAIN_TYPES:
            done.append(Node("sql", _PLAIN_TYPES[node.identifier], node.lead))
        elif before.key == "cast" and at(node.children, len(node.children) - 2).key == "as":
            operand, cast = _plain(node.children[:-2]), _plain([Node("symbol", "::"), node.children[-1]])
            done[-1] = Node("sql", f"(({printed(operand)}){printed(cast)})", before.lead)
        else:
            done.append(replace(node, children=_plain(node.children)))
    return done


def _relocate(table: exp.Table, settings: Settings) -> None:
    if table.name == "pg_settings":
        rows = ", ".join(f"({quoted(name)}, {quoted(value)})" for name, value in settings.all().items())
        values = sqlglot.parse_one(f"SELECT * FROM (VALUES {rows}) AS given (name, setting)", into=exp.Select)
        table.replace(values.subquery(table.alias_or_name))
    else:
        table.set("db", exp.to_identifier("info" if table.db else "pg"))
        table.set("catalog", None)


def _rewritten(node: exp.Expr) -> exp.Expr | None:
    match node:
        case exp.Cast() if (kind := node.to.sql("postgres").strip('"').lower()) in _REFERENCES:
            return _reference(node, kind)
        case exp.Column() if node.name == "user" and not node.table and not node.this.quoted:
            return exp.Literal.string(USER)
        case exp.Column() if node.db == "information_schema":
            return exp.column(node.this, node.table)
        case exp.Literal() if isinstance(node.parent, (exp.EQ, exp.NEQ)) and re.fullmatch(r"\{[\d,]*\}", node.name):
            return exp.Array(expressions=[exp.Literal.number(oid) for oid in re.findall(r"\d+", node.name)])
        case exp.Anonymous() if node.name.lower() == "json_build_object":
            return _call("json_object", *node.expressions)
        case exp.Format() if node.this.is_string:
            return _format(node.this.name, node.expressions)
        case exp.Table() if isinstance(node.this, exp.Func):
            return _function_in_from(node)
        case exp.Unnest() if node.alias and not node.alias_column_names:
            node.args["alias"].set("columns", [exp.to_identifier(node.alias)])
    return None


def _call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=[argument.copy() for argument in arguments])


def _reference(cast: exp.Cast, kind: str) -> exp.Expr:
    """A `regclass` or its like is an OID, which shows as a name where it is selected or cast to text."""
    oid = _call(f"to_{kind}", cast.this)
    if cast.this.unnest().is_string:
        oid = _call("existing", oid, cast.this, exp.Literal.string(_REFERENCES[kind]))
    user = cast.parent
    while isinstance(user, (exp.Paren, exp.Alias)):
        user = user.parent
    is_text = isinstance(user, exp.Cast) and user.to.is_type(*exp.DataType.TEXT_TYPES)
    is_shown = isinstance(user, exp.Select) and user.parent is None
    return _call(f"{kind}_name", oid) if is_text or is_shown else oid


def _format(template: str, arguments: list[exp.Expr]) -> exp.Expr:
    quoters = {"%s": "concat", "%I": "quote_ident", "%L": "quote_literal"}
    remaining = iter(arguments)
    pieces = [
        _call(quoters[piece], next(remaining, exp.Null()))
        if piece in quoters
        else exp.Literal.string(piece.replace("%%", "%"))
        for piece in re.split("(%[sIL%])", template)
    ]
    return _call("concat", *pieces)


def _function_name(table: exp.Table) -> str:
    if isinstance(table.this, exp.GenerateSeries):
        return "generate_series"
    if isinstance(table.this, exp.Anonymous):
        return table.this.name.lower()
    return table.this.sql_name().lower() if isinstance(table.this, exp.Func) else ""


def _function_in_from(table: exp.Table) -> exp.Expr | None:
    """Its alias names its one column too, and a function that gives one value gives one row."""
    function, name = table.this, _function_name(table)
    column = (table.alias_column_names or [table.alias or name])[0]
    if name == "pg_get_keywords":
        return None
    value = _call("unnest", _call(name, *function.iter_expressions())) if name == "generate_series" else function.copy()
    return exp.select(exp.alias_(value, column)).subquery(table.alias or column)
