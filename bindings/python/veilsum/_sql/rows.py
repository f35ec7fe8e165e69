"""The rows that a `SELECT` over `readings` works on, with subqueries and CTEs of single rows written out."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from veilsum._sql import tree
from veilsum._sql.database import Workspace, is_volatile
from veilsum._sql.refusals import UnanswerableError, refusal, single_rows, too_complex
from veilsum._sql.tree import READING, READINGS, Node

# Aliases of aliases grow exponentially.
_MAX_NODES = 200_000

UNNESTING = {"unnest", "unlist", "generate_subscripts"}

AGGREGATE_FIRST = "aggregate readings in a subquery or CTE first, and apply this to its result"


@dataclass(frozen=True)
class _Name:
    qualifier: str
    name: str
    expression: Node
    # Whether the name alone means this. It does not where `USING` has merged it with another.
    is_plain: bool = True


class Rows:
    """One `FROM` and its `WHERE`. Each table has a unique alias, by which resolved expressions name its columns."""

    def __init__(self, workspace: Workspace, query: Node) -> None:
        self._workspace = workspace
        self.tables: set[str] = set()
        self.conditions: list[Node] = []
        self._outer_joins: list[tuple[Node, Node]] = []
        self._inner_conditions = 0
        self._closed: dict[str, bool] = {}
        self.source, self._names, self.items = self._flattened(query)
        self._aliases = _aliases(self.items)
        for node in (node for own in [self.source, *self.conditions] for node in tree.own_parts(own)):
            refuse_if_volatile(node)

    def preserved(self) -> tuple[Node, list[Node]] | None:
        """The tables whose rows an outer join keeps where no reading matches, and the conditions on them.

        `source` has an inner join in its place.
        """
        if not self._outer_joins:
            return None
        join, preserved = self._outer_joins[0]
        conditions = self.conditions[self._inner_conditions :]
        if len(self._outer_joins) == 1 and any(map(_needs_reading, conditions)):
            return None
        if join is not self.source:
            raise single_rows("a further join after an outer join to readings", AGGREGATE_FIRST)
        return preserved, conditions

    def resolved(self, expression: Node) -> Node:
        return self._resolved(expression, self._names, self._aliases)

    def is_column(self, name: str) -> bool:
        return _find(self._names, [name]) is not None

    def columns_in(self, expression: Node) -> Iterator[list[str]]:
        """The alias and the name of each of these rows' columns that a resolved expression uses."""
        references = (node["column_names"] for node in tree.walk(expression) if tree.is_column(node))
        return (names for names in references if names[0] in self.tables)

    def uses(self, expression: Node) -> bool:
        return any(self.columns_in(expression))

    def _flattened(self, query: Node) -> tuple[Node, list[_Name], list[Node]]:
        """Its tables, what its expressions can name, and its items, which are not yet resolved."""
        if query["sample"]:
            raise single_rows("a sample", "leave it out; the servers add up every stream anyway")
        source, names = self._source(query["from_table"])
        items = [own for item in query["select_list"] for own in _expanded(item, names)]
        where = tree.conjuncts(query["where_clause"])
        self.conditions += [own for one in where for own in tree.conjuncts(self._resolved(one, names, _aliases(items)))]
        return source, names, items

    def _source(self, source: Node) -> tuple[Node, list[_Name]]:
        if source["type"] == "JOIN":
            return self._join(source)
        if not has_readings(self._workspace, source):
            return self._table(source, self._workspace.new_name("table"))
        if source.get("sample"):
            raise single_rows("a sample", "leave it out; the servers add up every stream anyway")
        query, renames = _inside(self._workspace, source)
        if query is None:
            if READING in self.tables:
                raise single_rows("joining readings to itself", "aggregate each side in a CTE, and join those")
            flat, names = self._table({**source, "column_name_alias": []}, READING)
        else:
            flat, inner, items = self._flattened(query)
            if any(own.get("function_name") in UNNESTING for item in items for own in tree.own_parts(item)):
                raise single_rows("unnest() beside the columns of readings", "CROSS JOIN the list's values instead")
            labels = [item["alias"] or name_of(self._workspace, item) for item in items]
            resolved = [self._resolved(item, inner, _aliases(items[:place])) for place, item in enumerate(items)]
            names = [_Name(source["alias"].lower(), *own) for own in zip(labels, resolved, strict=True)]
        for given in [renames, source.get("column_name_alias") or []]:
            names[: len(given)] = [replace(own, name=name) for own, name in zip(names, given, strict=False)]
        return flat, names

    def _table(self, source: Node, alias: str) -> tuple[Node, list[_Name]]:
        self.tables.add(alias)
        qualifier, names = _qualifier(source), self._columns(source)
        # A table function's only column takes its alias, so the names are fixed here.
        renamed = {**source, "alias": alias, "column_name_alias": names}
        return renamed, [_Name(qualifier, name, tree.column(alias, name)) for name in names]

    def _columns(self, source: Node) -> list[str]:
        try:
            return [name for name, _ in self._workspace.describe(tree.select([tree.star()], source))]
        except UnanswerableError:
            fix = "join the table with ON, or move the subquery into an expression"
            raise refusal("a LATERAL table cannot be used beside readings", fix) from None

    def _join(self, join: Node) -> tuple[Node, list[_Name]]:
        sides = [side for side in ["left", "right"] if has_readings(self._workspace, join[side])]
        (left, left_names), (right, right_names) = self._source(join["left"]), self._source(join["right"])
        kind, is_asof = join["join_type"], join["ref_type"] == "ASOF"
        if sides and (join["ref_type"] not in {"REGULAR", "CROSS", "NATURAL", "ASOF"} or kind == "FULL"):
            raise single_rows("this kind of join", AGGREGATE_FIRST)
        if sides == ["right"] and (is_asof or kind in {"SEMI", "ANTI"}):
            raise single_rows("this join, with readings on its right,", AGGREGATE_FIRST)

        is_outer = (sides, kind) in [(["right"], "LEFT"), (["left"], "RIGHT")]
        if is_outer:
            nullable = right_names if kind == "LEFT" else left_names
            nullable[:] = [replace(own, expression=self._only_with_reading(own.expression)) for own in nullable]

        shared = [name.lower() for name in join["using_columns"]]
        if join["ref_type"] == "NATURAL":
            shared = [own.name.lower() for own in left_names if own.is_plain and _find(right_names, [own.name])]
        pairs = [(_find(left_names, [name]) or {}, _find(right_names, [name]) or {}) for name in shared]
        conditions = [tree.equal(*pair) for pair in pairs]
        if is_asof and conditions:
            conditions[-1]["type"] = "COMPARE_GREATERTHANOREQUALTO"
        if join["condition"]:
            conditions.append(self._resolved(join["condition"], left_names + right_names, {}))

        def kept(own: _Name) -> list[_Name]:
            if not own.is_plain or own.name.lower() not in shared:
                return [own]
            one, other = pairs[shared.index(own.name.lower())]
            merged = self._workspace.template("coalesce($1, $2)", one, other) if kind == "FULL" else one
            return [_Name("", own.name, other if kind == "RIGHT" else merged), replace(own, is_plain=False)]

        names = [merged for own in left_names for merged in kept(own)]
        if kind not in {"SEMI", "ANTI"}:
            names += [replace(own, is_plain=False) if own.name.lower() in shared else own for own in right_names]
        flat = {**join, "left": left, "right": right, "condition": tree.all_of(conditions), "using_columns": []}
        if join["ref_type"] in {"NATURAL", "CROSS"}:
            flat |= {"ref_type": "REGULAR" if conditions else "CROSS", "is_implicit": False}
        if is_outer:
            flat["join_type"] = "INNER"
            self._outer_joins.append((flat, left if kind == "LEFT" else right))
        if sides and flat["join_type"] == "INNER" and not is_asof:
            self._hoist(flat)
        if self._outer_joins:
            self._inner_conditions = len(self.conditions)
        return flat, names

    def _only_with_reading(self, expression: Node) -> Node:
        """A subquery's column is NULL where an outer join finds no row of it, whatever it is computed from."""
        if is_strict(expression):
            return expression
        return self._workspace.template(
            "CASE WHEN $1 IS NOT NULL THEN $2 END", tree.column(READING, "time"), expression
        )

    def _hoist(self, join: Node) -> None:
        """Moves conditions on readings alone from `ON` to `WHERE`, where they can bound the window."""
        rest: list[Node] = []
        for condition in tree.conjuncts(join["condition"]):
            is_own = {table for table, *_ in self.columns_in(condition)} == {READING}
            (self.conditions if is_own else rest).append(condition)
        join |= {"condition": tree.all_of(rest), "ref_type": "REGULAR" if rest else "CROSS"}

    def _resolved(self, expression: Node, names: Sequence[_Name], aliases: Mapping[str, Node]) -> Node:
        """A column comes before an alias. What names neither belongs to a query around this one, and is left."""

        def resolve(node: Node, shadows: frozenset[str], aliases: Mapping[str, Node]) -> Node:
            if next(budget, None) is None:
                raise too_complex()
            if tree.is_query(node):
                return node if self._is_closed(node) else in_subquery(node, shadows, aliases)
            if not tree.is_column(node):
                inner = shadows | _parameters(node)
                return tree.mapped(node, lambda child: resolve(child, inner, aliases))
            first, *rest = path = [name.lower() for name in node["column_names"]]
            if (first + "." if rest else first) in shadows:
                return node
            if found := _find(names, path) or _field(names, node["column_names"]):
                for _ in tree.walk(found):
                    if next(budget, None) is None:
                        raise too_complex()
                return tree.named(found, node["alias"])
            if rest or first not in aliases:
                return node
            others = {name: own for name, own in aliases.items() if name != first}
            return tree.named(resolve(aliases[first], frozenset(), others), node["alias"])

        def in_subquery(query: Node, shadows: frozenset[str], aliases: Mapping[str, Node]) -> Node:
            if query["type"] != "SELECT_NODE":
                rest = tree.mapped({**query, "modifiers": []}, lambda child: resolve(child, shadows, aliases))
                return rest | {"modifiers": query["modifiers"]}
            shadows, items = shadows | self._shadows(query["from_table"]), []
            for item in query["select_list"]:
                items.append(resolve(item, shadows, aliases))
                shadows |= {item["alias"].lower()}
            rest = tree.mapped({**query, "select_list": []}, lambda child: resolve(child, shadows, aliases))
            return rest | {"select_list": items}

        budget = itertools.repeat(True, _MAX_NODES)
        return tree.named(resolve(expression, frozenset(), aliases), "")

    def _is_closed(self, query: Node) -> bool:
        if (known := tree.fingerprint(query)) not in self._closed:
            self._closed[known] = self._workspace.binds(query)
        return self._closed[known]

    def _shadows(self, source: Node) -> set[str]:
        """The names that a subquery's `FROM` gives another meaning. A qualifier ends in a dot."""
        names = {_qualifier(own) + "." for own in tree.leaves(source)}
        for own in tree.leaves(source):
            items = own.get("subquery", {}).get("node", {}).get("select_list", [{"alias": ""}])
            # DuckDB cannot describe a correlated subquery alone.
            is_named = all(item["alias"] for item in items) and not own.get("column_name_alias")
            names |= {name.lower() for name in ([item["alias"] for item in items] if is_named else self._columns(own))}
        return names


def has_readings(workspace: Workspace, source: Node) -> bool:
    """Whether a `FROM`, in which all blocks have been cut out, still has single rows of readings."""
    return READINGS in workspace.tables_of(source)


def name_of(workspace: Workspace, item: Node) -> str:
    """That of an item of `SELECT` without an alias."""
    return item["column_names"][-1] if tree.is_column(item) else workspace.text(item)


def is_strict(expression: Node) -> bool:
    """Whether it is surely NULL where there is no reading."""
    match expression["class"]:
        case "COLUMN_REF":
            return bool(expression["column_names"][0] == READING)
        case "CAST":
            return is_strict(expression["child"])
        case "CASE":
            results = [*(own["then_expr"] for own in expression["case_checks"]), expression["else_expr"]]
            return all(is_strict(own) or own == tree.constant("NULL_LITERAL", "") for own in results)
    is_arithmetic = expression.get("function_name") in {"+", "-", "*", "/"}
    return is_arithmetic and any(map(is_strict, tree.arguments(expression)))


def _needs_reading(condition: Node) -> bool:
    """Whether it surely fails where there is no reading."""
    if condition["class"] == "COMPARISON" and "DISTINCT" not in condition["type"]:
        return is_strict(condition["left"]) or is_strict(condition["right"])
    if condition["type"] in {"COMPARE_IN", "OPERATOR_IS_NOT_NULL"}:
        return is_strict(condition["children"][0])
    return condition["class"] == "BETWEEN" and is_strict(condition["input"])


def _parameters(node: Node) -> set[str]:
    names = tree.walk(node["lhs"]) if node.get("class") == "LAMBDA" else []
    return {own["column_names"][0].lower() for own in names if tree.is_column(own)}


def refuse_if_volatile(node: Node) -> None:
    if is_volatile(node):
        raise single_rows(f"{node['function_name']}() for each reading", AGGREGATE_FIRST)


def _inside(workspace: Workspace, source: Node) -> tuple[Node | None, list[str]]:
    """The query behind a subquery or a CTE, and any names that the CTE gives its columns."""
    if source["type"] == "SUBQUERY":
        return source["subquery"]["node"], []
    cte = workspace.ctes.get(source["table_name"])
    return (cte["query_node"], cte["aliases"]) if cte else (None, [])


def _qualifier(source: Node) -> str:
    return str(source["alias"] or source.get("function", {}).get("function_name", "")).lower()


def _aliases(items: Sequence[Node]) -> dict[str, Node]:
    return {item["alias"].lower(): item for item in items if item["alias"]}


def _find(names: Sequence[_Name], path: Sequence[str]) -> Node | None:
    *qualifiers, name = (own.lower() for own in path)
    visible = (own for own in names if (qualifiers == [own.qualifier] if qualifiers else own.is_plain))
    return next((own.expression for own in visible if own.name.lower() == name), None)


def _field(names: Sequence[_Name], path: Sequence[str]) -> Node | None:
    """A field of a table's column of structs."""
    for length in range(min(len(path) - 1, 2), 0, -1):
        if (found := _find(names, path[:length])) and tree.is_column(found):
            return tree.column(*found["column_names"], *path[length:])
    return None


def _expanded(item: Node, names: Sequence[_Name]) -> list[Node]:
    stars = [node for node in tree.own_parts(item) if node.get("class") == "STAR"]
    if not stars:
        return [item]
    if stars[0] is not item or any(item[own] for own in ["columns", "rename_list", "qualified_exclude_list"]):
        raise refusal("this form of * cannot be used on readings", "name the columns")
    relation, excluded = item["relation_name"].lower(), {name.lower() for name in item["exclude_list"]}
    replacements = {own["key"].lower(): own["value"] for own in item["replace_list"]}
    chosen = [own for own in names if (own.qualifier == relation if relation else own.is_plain)]
    kept = [own for own in chosen if own.name.lower() not in excluded]
    return [tree.named(replacements.get(own.name.lower(), own.expression), own.name) for own in kept]
