"""Numbers as whole units of their last decimal, and the settings of a sum in those units."""

import math
import numbers
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilsum._notes import is_second, problem, tell

MAX_DECIMALS = 18


def to_units(values: NDArray[Any], decimals: int) -> NDArray[np.int64]:
    """In one dimension. Integers never pass through floating point."""
    scale = 10**decimals
    if values.size and max(-float(values.min()), float(values.max())) * scale >= 2.0**63:
        raise problem(f"a value is too large for {decimals} decimals", "use fewer decimals, or scale the arrays down")
    units: NDArray[Any] = (
        np.rint(values.astype(np.float64) * scale) if values.dtype.kind == "f" else values.astype(np.int64) * scale
    )
    return np.ravel(units).astype(np.int64)


def from_units(totals: bytes, decimals: int) -> NDArray[Any]:
    units = np.frombuffer(totals, np.int64)
    return units / 10.0**decimals if decimals else units.copy()


def float_bytes(values: NDArray[Any]) -> bytes:
    return np.ravel(values).astype(np.float64).tobytes()


def number(value: Any, name: str) -> float:  # noqa: ANN401
    if not isinstance(value, numbers.Real) or not abs(float(value)) < 2**63:
        raise problem(f"`{name}` cannot be {value!r}", "give a number between -2^63 and 2^63")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def exact_units(value: float, decimals: int, name: str) -> int:
    """A setting in units, read as the decimal that it prints as."""
    units = Fraction(str(number(value, name))) * 10**decimals
    if abs(units) >= 2**63:
        raise problem(f"`{name}` is too large for {decimals} decimals", "use fewer decimals")
    return int(round(units))


def fit_range(
    layers: dict[str, NDArray[Any]], decimals: int, bounds: tuple[int, int], clamps: bool
) -> NDArray[np.int64]:
    """The named `layers` as one vector of units within `bounds`."""
    (low, high), scale, parts, clamped = bounds, 10**decimals, [], 0
    for name, values in layers.items():
        if values.dtype.kind == "f":
            # The ends are taken in the array's own precision too, so that one that was clipped to the range is in it.
            with np.errstate(over="ignore"):
                ends = np.array([low / scale, high / scale]).astype(values.dtype)
            rounded = np.rint(np.ravel(values).astype(np.float64) * scale)
            is_outside = np.ravel((values < ends[0]) | (values > ends[1])) & ((rounded < low) | (rounded > high))
            limit = math.nextafter(2.0**63, 0)
            units = rounded.clip(-limit, limit).astype(np.int64)
        else:
            units = to_units(values, decimals)
            is_outside = (units < low) | (units > high)
        if is_outside.any() and not clamps:
            cause = f"the value at index {is_outside.argmax()} of {name} is outside the range"
            raise problem(cause, 'clip it, widen the `range`, or accept it with out_of_range="clamp"')
        clamped += int(np.count_nonzero(is_outside))
        parts.append(units.clip(low, high))
    if clamped:
        tell([f"values clamped to the range: {clamped:,}"])
    return np.concatenate(parts)


def settings(
    decimals: int = 0,
    *,
    graph: str | None = None,
    post_quantum: bool = False,
    variant: str = "noise-scaled",
    max_l1: float | None = None,
    **others: float | None,
) -> dict[str, Any]:
    """The terms of a group as the native module takes them. It checks how they fit together."""
    terms: dict[str, Any] = {"decimals": decimals, "graph": graph, "post_quantum": bool(post_quantum), "max_l1": None}
    terms["is_message_scaled"] = is_second(variant, "variant", "noise-scaled", "message-scaled")
    for name in ["corrupt", "dropouts", "epsilon"]:
        terms[name] = None if others.get(name) is None else number(others[name], name)
    for name in ["min_group", "failure_bits", "batch", "ring_degree"]:
        terms[name] = count = None if others.get(name) is None else number(others[name], name)
        if count is not None and not (isinstance(count, int) and 0 <= count < 2**32):
            raise problem(f"`{name}` cannot be {count}", "give a whole number from 0 to 2^32 - 1")
    if max_l1 is not None:
        terms["max_l1"] = exact_units(max_l1, decimals, "max_l1")
        if max_l1 < 0:
            raise problem("`max_l1` is negative", "give the most that a vector's sizes add up to")
    return terms
