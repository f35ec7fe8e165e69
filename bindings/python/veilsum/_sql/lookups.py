"""A function that is known in every case, as a short expression of the core's `lookup`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Codes: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True)
class Variable:
    """An expression that the core evaluates. `ranks` has its value in each case, in their order and with NULL last."""

    sql: str
    ranks: Codes
    # The literal of each rank, or "NULL".
    edge: Callable[[int], str]


def numbered(columns: Sequence[Codes], cases: int) -> Codes:
    """For each case a number from 0, which is the same where every column is."""
    numbers = np.zeros(cases, np.int64)
    for column in columns:
        numbers = np.unique(numbers * (column.max(initial=0) + 1) + column, return_inverse=True)[1]
    return numbers


def determine(columns: Sequence[Codes], outcome: Codes) -> bool:
    """Whether cases with the same `columns` have the same `outcome`."""
    numbers = numbered(columns, len(outcome))
    example = np.zeros(len(outcome), np.int64)
    example[numbers] = outcome
    return bool((example[numbers] == outcome).all())


def expression(variables: Sequence[Variable], outcome: Codes, text: Callable[[int], str]) -> str:
    """In each case it gives the `text` of the `outcome`, which the variables determine. In others it gives anything."""
    if len(outcome) == 0:
        return "NULL"
    needed = list(variables)
    for variable in sorted(variables, key=lambda own: -own.ranks.max()):
        if determine([own.ranks for own in needed if own is not variable], outcome):
            needed = [own for own in needed if own is not variable]
    if not needed:
        return text(int(outcome[0]))
    if len(needed) == 1:
        return _steps(needed[0], outcome, text)

    # The classes of each variable are the digits of one index.
    classes, terms, index, stride = [own.ranks for own in needed], [], np.zeros(len(outcome), object), 1
    for place, variable in enumerate(needed):
        classes[place] = _classes(classes[place], [*classes[:place], *classes[place + 1 :], outcome])
        terms.append(f"{_steps(variable, classes[place], str)} * {stride}")
        index, stride = index + classes[place].astype(object) * stride, stride * (int(classes[place].max()) + 1)
    cases = np.unique(numbered(classes[::-1], len(outcome)), return_index=True)[1]
    whole = Variable(" + ".join(terms), np.arange(len(cases)), lambda rank: str(index[cases[rank]]))
    return _steps(whole, outcome[cases], text)


def _classes(ranks: Codes, others: Sequence[Codes]) -> Codes:
    """Joins the ranks that occur with the same combinations of the others."""
    rest = numbered(others, len(ranks))
    pairs = np.unique(ranks * len(ranks) + rest)
    values, starts = np.unique(pairs // len(ranks), return_index=True)
    numbers: dict[bytes, int] = {}
    found = [numbers.setdefault(own.tobytes(), len(numbers)) for own in np.split(pairs % len(ranks), starts[1:])]
    return np.array(found)[np.searchsorted(values, ranks)]


def _steps(variable: Variable, outcome: Codes, text: Callable[[int], str]) -> str:
    ranks, cases = np.unique(variable.ranks, return_index=True)
    outcomes, of_null = outcome[cases], "NULL"
    if variable.edge(int(ranks[-1])) == "NULL":
        ranks, outcomes, of_null = ranks[:-1], outcomes[:-1], text(int(outcomes[-1]))
    changes = np.flatnonzero(np.diff(outcomes, prepend=-1))
    edges, values = (
        ",".join(map(own, codes[changes].tolist())) for own, codes in [(variable.edge, ranks), (text, outcomes)]
    )
    steps = f"lookup({variable.sql}, [{edges}], [{values}])"
    return steps if of_null == "NULL" else f"CASE WHEN ({variable.sql}) IS NULL THEN {of_null} ELSE {steps} END"
