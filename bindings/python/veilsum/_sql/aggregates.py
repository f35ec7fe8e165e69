"""One aggregate of a block, in the core SQL."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from veilsum._schema import Schema
from veilsum._sql import tree
from veilsum._sql.cases import Cases, Outcomes
from veilsum._sql.core_sql import CoreSql, aggregate_text, function_name
from veilsum._sql.literals import DOUBLE_DIGITS, TRUE_DIGITS, NoLiteralError, limbs, literal, rounded
from veilsum._sql.lookups import Codes
from veilsum._sql.refusals import past_limit, transforms_values
from veilsum._sql.tree import Node

# Those that pick one of their argument's values by its order alone, and what the core calls them.
_PICKING = {
    "min": "min",
    "max": "max",
    "bool_and": "min",
    "bool_or": "max",
    "any_value": "min",
    "first": "min",
    "last": "min",
    "arbitrary": "min",
}

# The arguments, and the conditions of `FILTER`.
_Operands = tuple[list[str], list[str]]


class Aggregate:
    """It adds to `outcomes` whatever it needs that the core cannot evaluate."""

    def __init__(self, call: Node, label: str, core_sql: CoreSql, outcomes: Outcomes, schema: Schema) -> None:
        self.label, self._call, self._sql, self._outcomes, self._schema = label, call, core_sql, outcomes, schema
        self._name, self._arguments = function_name(call), tree.arguments(call)
        self._is_plain = core_sql.can_answer(call)
        self._ignores_repeats = call["distinct"] or self._name in _PICKING and not call["order_bys"]["orders"]
        is_public = len(self._arguments) == 1 and not core_sql.is_secret(self._arguments[0])
        # The codes of the argument's values are in the same order, and can stand for them.
        is_ordinal = self._ignores_repeats and self._name in {*_PICKING, "count"}
        self._is_coded = is_ordinal and is_public and not self._is_plain
        # The outcome whose code the core gives in place of the aggregate's value, if it does.
        self.picked = outcomes.number(self._arguments[0]) if self._is_coded and self._name in _PICKING else None
        if self._is_coded and schema.is_noisy:
            cause = f"{label} cannot be answered in dp mode, as it would tell which values have any reading"
            raise past_limit(cause, "group by its argument, and compare the noisy counts")
        try:
            self._operands(lambda part: str(outcomes.number(part)))
        except NoLiteralError:
            raise transforms_values(label) from None
        # Whether any of its texts had factors with fewer digits than they were given.
        self.is_rounded = False

    def text(self) -> str:
        """Where no join or outcome takes part."""
        return aggregate_text(self._call, *self._operands(str))

    def text_over(self, cases: Cases, layers: Sequence[Codes], conditions: list[str], digits: int) -> str:
        """Over some matches, in layers that each have a case at most once. `conditions` select the first's cases."""
        if self._is_plain and self._ignores_repeats:
            layers = layers[:1]
        if digits < TRUE_DIGITS and len(layers) == 1 and (factor := self._factor()):
            return self._in_limbs(cases, layers[0], conditions, factor, digits)
        operands = [self._in_layer(cases, layer, digits) for layer in layers]
        for (_, own), layer in zip(operands, layers, strict=True):
            own += cases.filter(layer) if len(layer) < len(layers[0]) else []
        call = self._call if self.picked is None else {**self._call, "function_name": _PICKING[self._name]}
        arguments, first = operands[0]
        if len(operands) == 1:
            return aggregate_text(call, arguments, first + conditions)
        if self._ignores_repeats and all(own == arguments for own, _ in operands):
            either = " OR ".join(" AND ".join(own) or "TRUE" for _, own in operands)
            return aggregate_text(call, arguments, [f"({either})", *conditions])
        return self._added_up(operands, conditions)

    def _operands(self, stand_in: Callable[[Node], str]) -> _Operands:
        def text(expression: Node) -> str:
            return str(self._sql.plain(expression)) if self._is_plain else self._sql.mixed(expression, stand_in)

        arguments = [stand_in(own) if self._is_coded else text(own) for own in self._arguments]
        return arguments, [text(own) for own in tree.conjuncts(self._call["filter"])]

    def _factor(self) -> Node | None:
        """The one outcome that a sum or a mean multiplies by, if any. In dp mode each limb would have noise."""
        if self._name not in {"sum", "avg"} or self._call["distinct"] or self._is_plain or self._schema.is_noisy:
            return None
        argument, parts = self._arguments[0], Outcomes()
        uses = self._sql.mixed(argument, lambda part: f"\0{parts.number(part)}").count("\0")
        return parts.expressions[0] if uses == 1 and self._is_product(argument) else None

    def _is_product(self, expression: Node) -> bool:
        """Whether it only multiplies a measure by public factors, or divides it by them."""
        if not self._sql.is_secret(expression) or tree.is_column(expression):
            return True
        return expression.get("function_name") in {"*", "/"} and all(map(self._is_product, tree.arguments(expression)))

    def _in_limbs(self, cases: Cases, layer: Codes, conditions: list[str], factor: Node, digits: int) -> str:
        """A total for each few digits of the factor, so that none passes 64 bits."""
        outcome, tests = self._outcomes.number(factor), self._in_layer(cases, layer, DOUBLE_DIGITS)[1] + conditions

        def total(name: str, values: list[object]) -> str:
            lookup = cases.expression(outcome, layer, lambda code: literal(values[code]))
            argument = self._sql.mixed(self._arguments[0], lambda _: lookup)
            return aggregate_text({**self._call, "function_name": name}, [argument], tests)

        parts = limbs(cases.values(outcome).to_pylist(), digits)
        added = f"({' + '.join(total('sum', own) for own in parts)})"
        return added if self._name == "sum" else f"{added} / {total('count', parts[0])}"

    def _in_layer(self, cases: Cases, layer: Codes, digits: int) -> _Operands:
        def lookup(part: Node) -> str:
            column = cases.values(outcome := self._outcomes.number(part))
            values: list[object]
            if part in self._arguments and (self._is_coded or self._name == "count"):
                present = enumerate(column.is_valid().to_pylist())
                values = [code * self._is_coded if is_present else None for code, is_present in present]
            else:
                values = rounded(column.to_pylist(), digits, is_noisy=self._schema.is_noisy)
                self.is_rounded |= digits < TRUE_DIGITS and values != column.to_pylist()
            return cases.expression(outcome, layer, lambda code: literal(values[code]))

        try:
            return self._operands(lookup)
        except (NoLiteralError, OverflowError) as error:
            cause = f"{self.label} would take a value ({error}) that servers cannot compute with"
            raise past_limit(cause, "give it finite numbers, text, dates or conditions") from None

    def _added_up(self, layers: Sequence[_Operands], conditions: list[str]) -> str:
        """Where a join repeats a reading within a group, its weights add up."""
        if self._name not in {"sum", "avg", "count", "count_star"} or self._call["distinct"]:
            fix = "make the joined table's keys unique, or group by what tells its rows apart"
            raise past_limit(f"{self.label} cannot be answered where a join repeats a reading within a group", fix)
        values = [(arguments or ["1"])[0] for arguments, _ in layers]
        tests = [" AND ".join([*own, f"({value}) IS NOT NULL"]) for value, (_, own) in zip(values, layers, strict=True)]
        either = f"({' OR '.join(tests)})"

        def total(terms: Sequence[str]) -> str:
            added = (f"CASE WHEN {test} THEN {term} ELSE 0 END" for test, term in zip(tests, terms, strict=True))
            return f"sum({' + '.join(added)}) FILTER (WHERE {' AND '.join([either, *conditions])})"

        count = total(["1"] * len(layers))
        if self._name in {"sum", "avg"}:
            return total(values) if self._name == "sum" else f"{total(values)} / {count}"
        return count if self._schema.min_streams else f"coalesce({count}, 0)"
