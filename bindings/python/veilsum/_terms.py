"""What goes with a question, besides its SQL."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from veilsum._native import _Asking


@dataclass(frozen=True)
class Terms:
    """The arguments of `Analyst.query` that have these names."""

    request: str | int | None = None
    epsilon: float | Decimal | None = None
    error: str | float | Decimal | None = None
    split: Sequence[float | Decimal] | None = None
    fresh: bool = False

    def asking(self, sql: str) -> _Asking:
        if not isinstance(sql, str):
            raise TypeError(f"sql must be text, not {type(sql).__name__}")
        weights = None if self.split is None else ",".join(map(str, self.split))
        return sql, _text(self.request), _text(self.epsilon), _text(self.error), weights


def _text(value: object) -> str | None:
    return None if value is None else str(value)
