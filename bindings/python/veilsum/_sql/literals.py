"""DuckDB's values as literals of the core SQL."""

from __future__ import annotations

import decimal
import math
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa

# A double has this many digits that its decimal source surely had.
DOUBLE_DIGITS = 15

# Rounding to this many only drops the error of arithmetic on doubles.
TRUE_DIGITS = 12

# The most that rounding may change a factor by, as a part of it.
_WORST = Decimal("0.001")

# Of the largest factor. Twice a double's, so that one which is far smaller keeps its own.
_MAX_DIGITS = 2 * DOUBLE_DIGITS

_FINEST = Decimal("1e-38")

_WIDE = decimal.Context(prec=400)


class NoLiteralError(Exception):
    """The core has no way to write a value, or an expression."""


def literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case int():
            return str(value)
        case float() if math.isfinite(value):
            return literal(Decimal(repr(value)))
        case Decimal():
            return format(value if int(value.as_tuple().exponent) > -38 else _WIDE.quantize(value, _FINEST), "f")
        case str():
            return "'" + value.replace("'", "''") + "'"
        case datetime():
            return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value.isoformat()}'"
        case date():
            return f"DATE '{value.isoformat()}'"
        case pa.MonthDayNano() if value.nanoseconds % 10**9 == 0:
            amounts = {"months": value.months, "days": value.days, "seconds": value.nanoseconds // 10**9}
            return "INTERVAL '" + (" ".join(f"{own} {unit}" for unit, own in amounts.items() if own) or "0 days") + "'"
    raise NoLiteralError(value)


def limbs(values: list[object], digits: int) -> list[list[object]]:
    """Lists of numbers that add up to `values`. Those of one list are multiples of one unit, with so many digits."""
    exact = [_exact(own) for own in rounded(values, DOUBLE_DIGITS, is_noisy=False)]
    top = max((own.adjusted() + 1 for own in exact if own), default=0)
    found: list[list[object]] = []
    while not found or any(exact) and len(found) * digits < _MAX_DIGITS:
        unit = Decimal(1).scaleb(max(top - digits * (len(found) + 1), -38))
        limb = [own and own.quantize(unit, decimal.ROUND_DOWN, _WIDE) for own in exact]
        exact = [own and _WIDE.subtract(own, part or 0) for own, part in zip(exact, limb, strict=True)]
        found.append(list(limb))
    return found


def _exact(value: object) -> Decimal | None:
    if value is not None and not (isinstance(value, int | float | Decimal) and math.isfinite(value)):
        raise NoLiteralError(value)
    return None if value is None else Decimal(str(value))


class TooCoarseError(Exception):
    """Rounding would spoil a small factor."""


def rounded(values: list[object], digits: int, *, is_noisy: bool) -> list[object]:
    """Fractions to `digits` of the largest. With `DOUBLE_DIGITS`, only doubles, each to that many of its own."""
    if digits == DOUBLE_DIGITS:
        return [float(f"{own:.{digits}g}") if isinstance(own, float) else own for own in values]
    fractions = {own: Decimal(own) for own in values if isinstance(own, float | Decimal) and math.isfinite(own)}
    unit = Decimal(1).scaleb(max((own.adjusted() for own in fractions.values() if own), default=0) + 1 - digits)
    near: dict[object, Decimal] = {own: _WIDE.quantize(exact, unit) for own, exact in fractions.items()}
    # What is left of a subtraction of equal doubles may go. Noise follows the largest factor, and drowns any rounding.
    dust = unit.scaleb(digits - DOUBLE_DIGITS)
    if not is_noisy and any(
        abs(near[own] - exact) > max(abs(exact) * _WORST, dust) for own, exact in fractions.items()
    ):
        raise TooCoarseError
    return [near.get(own, own) if isinstance(own, float | Decimal) else own for own in values]
