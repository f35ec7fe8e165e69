"""What each name in `FROM` stands for: a CTE, `readings`, a view, one of the analyst's tables, or a file."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Mapping
from pathlib import PurePath

import pyarrow as pa

from veilsum._answers import intervals_of, notes_of
from veilsum._own_tables import own_table
from veilsum._sql import tree
from veilsum._sql.database import Workspace
from veilsum._sql.refusals import refusal
from veilsum._sql.tree import READINGS, Node

# What may stand before a table's name.
_QUALIFIERS = [[], ["main"], ["public"], ["veilsum"], ["veilsum", "main"], ["veilsum", "public"]]

# The others read files, run text as SQL, or change the database.
_TABLE_FUNCTIONS = {"generate_series", "json_each", "json_tree", "pg_timezone_names", "range", "repeat", "unnest"}

_FILE_FUNCTIONS = {"read_csv", "read_csv_auto", "read_parquet", "read_xlsx"}

_FILE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".xls", ".ods", ".gz", ".zst"}

_CONSTANT_TESTS = {None, "CONSTANT", "COMPARISON", "CONJUNCTION"}

# Longer `VALUES` become a table, so that they are not copied and printed at every step.
_MAX_WRITTEN_ROWS = 20


class Names:
    """Gives each CTE a name of its own, and loads the tables that a statement uses."""

    def __init__(self, workspace: Workspace, tables: Mapping[str, Callable[[], pa.Table]], reads_files: bool) -> None:
        self._workspace, self._reads_files = workspace, reads_files
        self._tables = {name.lower(): load for name, load in tables.items()}
        self._loaded: set[str] = set()
        self.notes: list[str] = []
        # For each noisy column of the views that are used, its table, its name and those of its interval's ends.
        self.intervals: list[tuple[str, list[str]]] = []

    def resolved(self, node: Node, ctes: Mapping[str, str]) -> Node:
        """`ctes` has the unique name of each that is in scope."""
        kind = node.get("type")
        if tree.is_query(node):
            return self._query(node, dict(ctes))
        if tree.is_table(node):
            return self._table(node, ctes)
        if kind == "TABLE_FUNCTION" and node["function"]["function_name"] not in _TABLE_FUNCTIONS:
            return self._file_function(node)
        if kind == "EXPRESSION_LIST" and len(node["values"]) > _MAX_WRITTEN_ROWS and _is_closed(node):
            self._workspace.store(name := self._workspace.new_name("values"), tree.select([tree.star()], node))
            return tree.table(name, node["alias"])
        if kind == "SHOW_REF" and node["query"] is None:
            for name in self._tables:
                self._load(name)
        if tree.is_column(node) and _is_qualifier(node["column_names"][:-2]):
            return {**node, "column_names": node["column_names"][-2:]}
        return tree.mapped(node, lambda child: self.resolved(child, ctes))

    def _query(self, query: Node, ctes: dict[str, str]) -> Node:
        for entry in query["cte_map"]["map"]:
            name, unique, cte = entry["key"].lower(), self._workspace.new_name("cte"), entry["value"]
            if is_recursive := cte["query_node"]["type"] == "RECURSIVE_CTE_NODE":
                cte = {**cte, "query_node": {**cte["query_node"], "cte_name": unique}}
            self._workspace.ctes[unique] = self.resolved(cte, ctes | {name: unique} if is_recursive else ctes)
            ctes[name] = unique
        query = tree.mapped({**query, "cte_map": {"map": []}}, lambda child: self.resolved(child, ctes))
        return self._without_rows(query) if self._is_probe(query) else query

    def _is_probe(self, query: Node) -> bool:
        """Tools ask for a table's columns with `LIMIT 0` or `WHERE 1 = 0`."""
        limit, where = tree.modifier(query, "LIMIT"), query.get("where_clause")
        if limit and limit["limit"] == tree.constant("INTEGER", "0"):
            return self._workspace.binds(query)
        if not where or any(own.get("class") not in _CONSTANT_TESTS for own in tree.walk(where)):
            return False
        is_plain = all(own["class"] in {"STAR", "COLUMN_REF", "CONSTANT"} for own in query["select_list"])
        is_plain = is_plain and not query["group_sets"] and not query["having"] and self._workspace.binds(query)
        return is_plain and not len(self._workspace.fetch(tree.select([where], None, [where]), 1))

    def _without_rows(self, query: Node) -> Node:
        columns = self._workspace.describe(query)
        items = [tree.named(self._workspace.template(f"NULL::{kind}"), name) for name, kind in columns]
        return tree.select(items, None, [tree.constant("BOOLEAN", "false")])

    def _table(self, reference: Node, ctes: Mapping[str, str]) -> Node:
        *qualifiers, written = reference["qualified_name"]["path"]
        name, path = written.lower(), ".".join([*qualifiers, written])
        if qualifiers[:1] == ["recurring"] and name in ctes:
            return _renamed(reference, ctes[name], written) | {"qualified_name": {"path": ["recurring", ctes[name]]}}
        if not qualifiers and name in ctes:
            return _renamed(reference, ctes[name], written)
        if _is_qualifier(qualifiers) and (name == READINGS or name in self._tables):
            return _renamed(reference, self._load(name), written)
        if PurePath(path).suffix.lower() in _FILE_SUFFIXES:
            return self._file(reference, path)
        known = [READINGS, *self._tables, *ctes]
        nearest = difflib.get_close_matches(name, known, 1)
        fix = f'did you mean "{nearest[0]}"?' if nearest else f"the tables are {', '.join(known)}"
        raise refusal(f"there is no table {path!r}", fix)

    def _load(self, name: str) -> str:
        if name != READINGS and name not in self._loaded:
            self._loaded.add(name)
            self._workspace.register(name, rows := self._tables[name]())
            self.notes.extend(notes_of(rows))
            for place, ends in intervals_of(rows).items():
                self.intervals.append((name, [rows.column_names[own] for own in [place, *ends]]))
        return name

    def _file_function(self, reference: Node) -> Node:
        name, arguments = reference["function"]["function_name"], tree.arguments(reference["function"])
        if name in _FILE_FUNCTIONS and [own["class"] for own in arguments] == ["CONSTANT"]:
            return self._file(reference, arguments[0]["literal"]["text"])
        fix = f"use one of {', '.join(sorted(_TABLE_FUNCTIONS))}; or name a table, with `tables=` or --table"
        raise refusal(f"the table function {name!r} cannot be used in this form", fix)

    def _file(self, reference: Node, path: str) -> Node:
        if not self._reads_files or PurePath(path).suffix.lower() not in _FILE_SUFFIXES:
            fix = "give it a name beforehand, with `tables=` in Python or --table NAME=PATH for the console"
            raise refusal(f"this SQL cannot read the file {path!r}", fix)
        self._workspace.register(name := self._workspace.new_name("file"), rows := own_table(path, path))
        self.notes.extend(notes_of(rows))
        return _renamed(reference, name, PurePath(path).name.split(".")[0])


def _is_closed(node: Node) -> bool:
    return not any(tree.is_column(own) or tree.is_query(own) for own in tree.walk(node))


def _is_qualifier(names: list[str]) -> bool:
    return [name.lower() for name in names] in _QUALIFIERS


def _renamed(reference: Node, name: str, alias: str) -> Node:
    kept = {field: reference.get(field) for field in ["sample", "column_name_alias", "at_clause"]}
    return tree.table(name, reference["alias"] or alias) | kept
