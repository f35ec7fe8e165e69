"""Cutting each `SELECT` that aggregates `readings` out of a statement. A table of its groups takes its place."""

from __future__ import annotations

from dataclasses import dataclass, field

from veilsum._sql import regression, tree
from veilsum._sql.database import Workspace, is_aggregate
from veilsum._sql.refusals import UnanswerableError, refusal, single_rows
from veilsum._sql.rows import AGGREGATE_FIRST, Rows, has_readings, is_strict, name_of, refuse_if_volatile
from veilsum._sql.tree import READING, Node

# In a block's table, the position of each row's grouping set.
SET = "§set"

COUNTS = {"count", "count_star", "count_if", "countif"}

_GROUP_IT = "select aggregates, such as SUM or COUNT(*), and what they are grouped by; or SELECT DISTINCT attributes"


@dataclass(eq=False)
class Block:
    """Aggregates of some rows, for each grouping set. Its table has its keys, its aggregates and `SET`."""

    name: str
    rows: Rows
    conditions: list[Node]
    keys: list[Node] = field(default_factory=list)
    sets: list[list[int]] = field(default_factory=list)
    aggregates: list[Node] = field(default_factory=list)
    # The aggregates as they were written.
    labels: list[str] = field(default_factory=list)
    # DuckDB's, for the keys and then the aggregates.
    types: list[str] = field(default_factory=list)

    def key_name(self, place: int) -> str:
        return f"{self.name} key {place}"

    def aggregate_name(self, place: int) -> str:
        return f"{self.name} aggregate {place}"

    def columns(self) -> list[tuple[str, str]]:
        names = [*map(self.key_name, range(len(self.keys))), *map(self.aggregate_name, range(len(self.aggregates)))]
        return [*zip(names, self.types, strict=True), (SET, "INTEGER")]

    def inputs(self) -> list[Node]:
        return [self.rows.source, *self.conditions, *self.keys, *self.aggregates]


class Cutter:
    """Rewrites queries, inner ones first. `empty_count` is a count where the answer has no row: 0, or else NULL."""

    def __init__(self, workspace: Workspace, empty_count: str) -> None:
        self.workspace, self.empty_count = workspace, empty_count
        self.blocks: list[Block] = []
        self._seen_ctes: set[str] = set()

    def whole(self, query: Node, *, is_set: bool = False) -> Node:
        """A query whose rows are used as they are. If only its distinct rows matter, it `is_set`."""
        query = self._query(query, is_set)
        if has_readings(self.workspace, query):
            raise single_rows("a SELECT with no aggregate", _GROUP_IT)
        return query

    def _query(self, query: Node, is_set: bool) -> Node:
        """The result may still be single rows, for a block around it to aggregate."""
        if query["type"] != "SELECT_NODE":
            is_set = not query.get("setop_all", True)
            return tree.mapped(
                query, lambda own: self.whole(own, is_set=is_set) if tree.is_query(own) else self._in(own)
            )
        query = tree.mapped(query, self._in)
        if not has_readings(self.workspace, query["from_table"]):
            return query
        results = [*query["select_list"], *query["modifiers"], query["having"] or {}, query["qualify"] or {}]
        parts = [node for result in results for node in tree.own_parts(result)]
        is_grouped = query["group_sets"] or query["having"] or query["aggregate_handling"] == "FORCE_AGGREGATES"
        if is_grouped or any(map(is_aggregate, parts)):
            return _Regrouping(self, query).rewritten()
        if any(node.get("class") == "WINDOW" for node in parts):
            raise single_rows("a window function with no GROUP BY", "group first, as in SUM(SUM(x)) OVER (...)")
        distinct, limit = tree.modifier(query, "DISTINCT"), tree.modifier(query, "LIMIT")
        if distinct["distinct_on_targets"] if distinct else limit:
            raise single_rows("DISTINCT ON or LIMIT with no aggregate", _GROUP_IT)
        if distinct or is_set:
            return _Regrouping(self, {**query, "aggregate_handling": "FORCE_AGGREGATES"}).rewritten()
        return query

    def _in(self, node: Node) -> Node:
        """Any part of a query but a query."""
        kind, ctes = node.get("type"), self.workspace.ctes
        if kind == "SUBQUERY" and "class" not in node:
            return {**node, "subquery": {**node["subquery"], "node": self._query(node["subquery"]["node"], False)}}
        if kind == "SUBQUERY":
            query = node["subquery"]["node"]
            query = _existence(query) if node["subquery_type"] == "EXISTS" else query
            query = self.whole(query, is_set=node["subquery_type"] in {"ANY", "EXISTS"})
            return tree.mapped({**node, "subquery": None}, self._in) | {"subquery": {"node": query}}
        if kind == "SHOW_REF":
            return self._shown(node)
        # A CTE that is never used is never asked.
        if tree.is_table(node) and (name := node["table_name"]) in ctes and name not in self._seen_ctes:
            self._seen_ctes.add(name)
            ctes[name] = {**ctes[name], "query_node": self._query(ctes[name]["query_node"], False)}
        node = tree.mapped(node, self._in)
        if kind == "PIVOT" and has_readings(self.workspace, node):
            raise single_rows("a PIVOT or UNPIVOT of readings", AGGREGATE_FIRST)
        return node

    def _shown(self, reference: Node) -> Node:
        if reference["query"] is None:
            return reference
        if reference["show_type"] != "DESCRIBE":
            return {**reference, "query": self.whole(reference["query"])}
        self.workspace.unreadable(
            name := self.workspace.new_name("described"), self.workspace.describe(reference["query"])
        )
        return {**reference, "query": tree.select([tree.star()], tree.table(name))}


class _Regrouping:
    """One aggregating `SELECT`, as a block and the same `SELECT` over that block's table."""

    def __init__(self, cutter: Cutter, query: Node) -> None:
        self._cutter, self._workspace, self._query = cutter, cutter.workspace, query
        self._rows = Rows(self._workspace, query)
        self._block = Block(self._workspace.new_name("block"), self._rows, list(self._rows.conditions))
        self._aliases = {item["alias"].lower() for item in self._rows.items if item["alias"]}
        self._keys: dict[str, int] = {}
        self._aggregates: dict[str, int] = {}
        # Set where a group that the answer lacks must still give a row.
        self._fills_in = False

    def rewritten(self) -> Node:
        query, block = self._query, self._block
        self._group()
        preserved, is_scalar = self._rows.preserved(), block.sets == [[]]
        correlated = self._correlated()
        self._fills_in = bool(preserved or correlated and is_scalar)
        later = [*correlated, *self._deferred()]

        names = [item["alias"] or name_of(self._workspace, item) for item in self._rows.items]
        items = [tree.named(self._over_groups(item), name) for item, name in zip(self._rows.items, names, strict=True)]
        having = [self._over_groups(own) for own in tree.conjuncts(query["having"])]
        rest = {
            "modifiers": [tree.mapped(own, self._in_modifier) for own in query["modifiers"]],
            "qualify": query["qualify"] and self._over_groups(query["qualify"]),
        }
        self._finish_block()
        source = tree.table(block.name)
        if preserved:
            source = self._with_unmatched(*preserved)
        elif self._fills_in:
            source, later = self._one_row(later), []
        return tree.select(items, source, [*later, *having]) | rest

    def _group(self) -> None:
        query, items = self._query, self._rows.items
        if query["aggregate_handling"] == "FORCE_AGGREGATES":
            keys = [key for item in items for key in self._implied_keys(item)]
            has_aggregate = any(is_aggregate(own) for item in items for own in tree.own_parts(item))
            # Constants alone still give a row only if there is a reading.
            keys = keys or ([] if has_aggregate else [tree.constant("BOOLEAN", "true")])
            self._block.sets = [sorted({self._key(key) for key in keys})]
            return
        places = []
        for written in query["group_expressions"]:
            item = tree.position(written)
            places.append(self._key(self._rows.resolved(written if item is None else items[item])))
            if tree.is_column(written):
                self._refuse_shadow(written["column_names"], self._block.keys[places[-1]])
        self._block.sets = [sorted({places[own] for own in members}) for members in query["group_sets"]] or [[]]

    def _implied_keys(self, item: Node) -> list[Node]:
        """Under `GROUP BY ALL`."""
        resolved = self._rows.resolved(item)
        is_key = not any(is_aggregate(own) or own.get("class") == "WINDOW" for own in tree.own_parts(resolved))
        return [resolved] if is_key and self._rows.uses(resolved) else []

    def _refuse_shadow(self, path: list[str], key: Node) -> None:
        """`date_trunc('month', time) AS time ... GROUP BY time` would group by every round."""
        namesakes = (item for item in self._rows.items if [item["alias"].lower()] == [own.lower() for own in path])
        is_other = (tree.fingerprint(self._rows.resolved(item)) != tree.fingerprint(key) for item in namesakes)
        if key.get("column_names") == [READING, "time"] and any(is_other):
            cause = f"the alias `{path[0]}` shadows a column in GROUP BY, which would group by the column"
            raise refusal(cause, "give the expression another name, and group by that")

    def _key(self, key: Node) -> int:
        place = self._keys.setdefault(tree.fingerprint(key), len(self._keys))
        self._block.keys[place : place + 1] = [key]
        return place

    def _correlated(self) -> list[Node]:
        """Turns each equality with a column of a query around this one into a key, and a test of the groups."""
        block, tests = self._block, []
        for condition in [own for own in block.conditions if own["type"] == "COMPARE_EQUAL"]:
            inner, outer = sorted([condition["left"], condition["right"]], key=self._rows.uses, reverse=True)
            is_outer = not self._rows.uses(outer) and any(map(tree.is_column, tree.own_parts(outer)))
            if is_outer and self._rows.uses(inner) and len(block.sets) == 1 and not self._is_constant(outer):
                block.conditions.remove(condition)
                block.sets = [sorted({*block.sets[0], place := self._key(inner)})]
                tests.append(tree.equal(tree.column(self._block.key_name(place)), outer))
        return tests

    def _is_constant(self, expression: Node) -> bool:
        return self._workspace.binds(tree.select([expression]))

    def _deferred(self) -> list[Node]:
        """Conditions that use another block's answer. Those on keys alone can wait, so that both are asked at once."""
        block, others, tests = self._block, {own.name for own in self._cutter.blocks}, []
        if len(block.sets) != 1 or not block.sets[0] or self._fills_in:
            return []
        for condition in [own for own in block.conditions if others & self._workspace.tables_of(own)]:
            if not self._rows.uses(test := tree.replaced(condition, self._key_column)):
                block.conditions.remove(condition)
                tests.append(test)
        return tests

    def _key_column(self, resolved: Node) -> Node | None:
        if "class" not in resolved or not self._rows.uses(resolved):
            return None
        place = self._keys.get(tree.fingerprint(resolved))
        return None if place is None else tree.named(tree.column(self._block.key_name(place)), resolved["alias"])

    def _in_modifier(self, node: Node) -> Node:
        if "class" not in node:
            return tree.mapped(node, self._in_modifier)
        is_alias = tree.is_column(node) and ".".join(node["column_names"]).lower() in self._aliases
        return node if is_alias or node["class"] == "STAR" else self._over_groups(node)

    def _over_groups(self, expression: Node) -> Node:
        def replacement(node: Node) -> Node | None:
            if "class" not in node or node["class"] in {"TYPE", "CONSTANT"}:
                return None
            if is_aggregate(node):
                formula = regression.expanded(self._workspace, node)
                return tree.named(self._over_groups(formula) if formula else self._aggregate(node), node["alias"])
            if node["type"] == "GROUPING_FUNCTION":
                return self._grouping(node)
            resolved = tree.named(self._rows.resolved(node), node["alias"])
            if key := self._key_column(resolved):
                return key
            if tree.is_column(node) and ".".join(node["column_names"]).lower() in self._aliases:
                return node
            if node["class"] == "SUBQUERY" and node["child"]:
                return self._over_groups({**node, "child": None}) | {"child": self._over_groups(node["child"])}
            # The rest name no aggregate of these rows. A subquery of single rows may have hidden keys in a column.
            is_whole = tree.is_column(node) or node["class"] in {"SUBQUERY", "LAMBDA"}
            return tree.replaced(resolved, self._key_column) if is_whole else None

        return tree.replaced(expression, replacement)

    def _aggregate(self, call: Node) -> Node:
        resolved = self._rows.resolved(call)
        place = self._aggregates.setdefault(tree.fingerprint(resolved), len(self._aggregates))
        if place == len(self._block.aggregates):
            self._block.aggregates.append(resolved)
            self._block.labels.append(self._workspace.text(call).replace("count_star()", "count(*)"))
        return tree.column(self._block.aggregate_name(place))

    def _grouping(self, call: Node) -> Node:
        places = [self._keys[tree.fingerprint(self._rows.resolved(own))] for own in call["children"]]
        masks = ["".join("0" if place in members else "1" for place in places) for members in self._block.sets]
        return self._workspace.template(f"({[int(mask, 2) for mask in masks]}[$1 + 1])::BIGINT", tree.column(SET))

    def _finish_block(self) -> None:
        block = self._block
        for node in (node for own in [*block.keys, *block.aggregates] for node in tree.own_parts(own)):
            refuse_if_volatile(node)
        grouped = {"group_expressions": block.keys, "group_sets": [list(range(len(block.keys)))]}
        query = tree.select([*block.keys, *block.aggregates], self._rows.source, block.conditions) | grouped
        try:
            block.types = [kind for _, kind in self._workspace.describe(query)] if query["select_list"] else []
        except UnanswerableError:
            names = (
                own["column_names"] for part in block.inputs() for own in tree.own_parts(part) if tree.is_column(own)
            )
            if all(table in self._rows.tables for table, *_ in names):
                raise
            cause = "a subquery over readings can use a column of the query around it only in an equality in WHERE"
            raise refusal(cause, "join the table to readings, and group by its columns") from None
        self._workspace.unreadable(block.name, block.columns())
        self._cutter.blocks.append(block)

    def _filled_in(self, values: list[Node]) -> list[Node]:
        """The block's aggregates from their `values`, which are NULL where it has no row."""
        count = f"coalesce($1, {self._cutter.empty_count})"
        is_count = [own["function_name"] in COUNTS for own in self._block.aggregates]
        values = [self._workspace.template(count, own) if is_count[place] else own for place, own in enumerate(values)]
        return [tree.named(own, self._block.aggregate_name(place)) for place, own in enumerate(values)]

    def _aggregate_columns(self) -> list[Node]:
        return [tree.column(self._block.aggregate_name(place)) for place in range(len(self._block.aggregates))]

    def _one_row(self, tests: list[Node]) -> Node:
        values = [self._workspace.template("any_value($1)", own) for own in self._aggregate_columns()]
        return self._subquery(tree.select(self._filled_in(values), tree.table(self._block.name), tests))

    def _with_unmatched(self, preserved: Node, conditions: list[Node]) -> Node:
        """The groups of the preserved tables, with those aggregates that a row without a reading adds nothing to."""
        block, tables = self._block, {own["alias"] for own in tree.leaves(preserved)}
        if any(table not in tables for own in [*block.keys, *conditions] for table, *_ in self._rows.columns_in(own)):
            what = "an outer join to readings that is filtered or grouped by their columns"
            raise single_rows(what, f"use a plain JOIN, or move the condition into ON; or {AGGREGATE_FIRST}")
        if not all(any(map(is_strict, tree.arguments(own))) for own in block.aggregates):
            raise single_rows("counting the rows that no reading matches", "aggregate a measure, as in COUNT(measure)")
        if len(block.sets) > 1:
            raise single_rows("ROLLUP over an outer join to readings", AGGREGATE_FIRST)
        if not block.keys:
            return tree.table(block.name)
        keys = [tree.named(key, self._block.key_name(place)) for place, key in enumerate(block.keys)]
        groups = tree.select(keys, preserved, conditions) | {"aggregate_handling": "FORCE_AGGREGATES"}
        left = self._subquery(groups)
        pairs = [[tree.column(own, key["alias"]) for own in [left["alias"], block.name]] for key in keys]
        same = tree.all_of([self._workspace.template("$1 IS NOT DISTINCT FROM $2", *pair) for pair in pairs])
        join = {"type": "JOIN", "join_type": "LEFT", "ref_type": "REGULAR", "condition": same}
        items = [*(own for own, _ in pairs), *self._filled_in(self._aggregate_columns())]
        return self._subquery(tree.select(items, join | {"left": left, "right": tree.table(block.name)}))

    def _subquery(self, query: Node) -> Node:
        return {"type": "SUBQUERY", "alias": self._workspace.new_name("groups"), "subquery": {"node": query}}


def _existence(query: Node) -> Node:
    """A query that has a row if this one has, and selects nothing that it need not."""
    items = query.get("select_list", [])
    is_plain = items and all(own["class"] in {"STAR", "COLUMN_REF"} and not own["alias"] for own in items)
    is_grouped = query.get("group_sets") or query.get("aggregate_handling") == "FORCE_AGGREGATES"
    if not is_plain or is_grouped or query["modifiers"]:
        return query
    return {**query, "select_list": [tree.constant("INTEGER", "1")]}
