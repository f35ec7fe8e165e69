"""Sums of arrays through one aggregator that reads none of them."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veilsum import _native
from veilsum._frames import Path
from veilsum._notes import is_second, problem, tell

_FLOAT_DECIMALS = 6
_MAX_DECIMALS = 18


def secure_sum(
    arrays: Iterable[ArrayLike],
    scheme: Literal["pairwise", "lattice"] = "pairwise",
    *,
    decimals: int | None = None,
    rounding: Literal["error", "allow"] = "error",
    drop: Iterable[int] = (),
) -> NDArray[Any]:
    """Adds up one array from each party, with every role in this process, as `veilsum sum run` does.

    Values are rounded to `decimals`: by default 6 if any array has floats. The result has the arrays' shape, and is
    `int64` without decimals, or else `float64`. The parties at the positions `drop` leave once they have their keys.
    Rounding that zeroes a position in all the arrays, or moves its total, is refused unless `rounding` is "allow".
    """
    is_lattice = is_second(scheme, "scheme", "pairwise", "lattice")
    if isinstance(arrays, Mapping) or hasattr(arrays, "columns"):
        raise problem(f"a {type(arrays).__name__} is not one array for each party", "give a list, or its to_numpy()")
    values = [_numbers(array) for array in arrays]
    shapes, dropped = {array.shape for array in values}, {operator.index(party) for party in drop}
    if len(shapes) != 1 or values[0].size == 0:
        raise problem(f"the arrays have the shapes {sorted(shapes)}", "give one for each party, alike and not empty")
    if unknown := dropped.difference(range(len(values))):
        raise problem(f"there is no party {min(unknown)} to drop", f"give positions from 0 to {len(values) - 1}")
    if decimals is None:
        decimals = _FLOAT_DECIMALS if any(array.dtype.kind == "f" for array in values) else 0
    if not 0 <= decimals <= _MAX_DECIMALS:
        raise problem(f"there cannot be {decimals} decimals", f"give 0 to {_MAX_DECIMALS}")
    units = [_units(array, decimals) for array in values]
    bounds = min(int(array.min()) for array in units), max(int(array.max()) for array in units)
    counted = [array for party, array in enumerate(values) if party not in dropped]
    unrounded = [_floats(array) for array in counted] if _needs_check(counted, rounding) else []
    vectors = [array.tobytes() for array in units]
    totals, _, notes = _native.secure_sum(vectors, unrounded, is_lattice, decimals, bounds, dropped)
    tell(notes)
    return _values(totals, decimals).reshape(values[0].shape)


class SumParty:
    """The party of a deployed sum whose folder this is. `relay` is for a group that uses drand."""

    def __init__(self, folder: Path, *, relay: str | None = None, retry_for: float = 60) -> None:
        self._folder, self._relay, self._retry_for = os.path.abspath(folder), relay, retry_for
        self._decimals, self._clamp = _native.group(folder)

    def send(
        self,
        label: str,
        array: ArrayLike,
        *,
        timeout: float | None = None,
        rounding: Literal["error", "allow"] = "error",
    ) -> int:
        """Takes part in the round `label` until it closes, and returns among how many parties `array` was counted.

        Rounding that changes what `array` says is refused, unless `rounding` is "allow" here or in the group's file.
        """
        values = _numbers(array)
        units, unrounded = _units(values, self._decimals), _floats(values) if _needs_check([values], rounding) else None
        if self._clamp is not None:
            units, given = units.clip(*self._clamp), units
            if clamped := np.count_nonzero(units != given):
                tell([f"values clamped to the range: {clamped:,}"])
        vector = units.tobytes(), unrounded
        return _native.send_vector(self._folder, label, vector, self._relay, self._retry_for, timeout)


@dataclass(frozen=True)
class Totals:
    """A round's totals, in one dimension, and the number of parties that are in them."""

    values: NDArray[Any]
    parties: int


def sum_totals(folder: Path, label: str) -> Totals:
    """The totals of the round `label`, from the running aggregator whose folder this is."""
    totals, parties, notes = _native.sum_totals(folder, label)
    tell(notes)
    return Totals(_values(totals, _native.group(folder)[0]), parties)


def _numbers(array: ArrayLike | Sequence[Any]) -> NDArray[Any]:
    fix = "give integers or floats in a regular array, with none missing"
    try:
        values = np.asarray(array)
    except ValueError as error:
        raise problem(str(error), fix) from error
    if values.dtype.kind not in "biuf":
        raise problem(f"an array has the type {values.dtype}", fix)
    if np.ma.is_masked(array) or not np.isfinite(values).all():
        raise problem("an array has a value that is masked, NaN or infinite", fix)
    return values


def _needs_check(arrays: list[NDArray[Any]], rounding: str) -> bool:
    is_allowed = is_second(rounding, "choice of rounding", "error", "allow")
    return not is_allowed and any(array.dtype.kind == "f" for array in arrays)


def _floats(values: NDArray[Any]) -> bytes:
    return np.ravel(values).astype(np.float64).tobytes()


def _units(values: NDArray[Any], decimals: int) -> NDArray[np.int64]:
    """In the last decimal. Integers never pass through floating point."""
    scale = 10**decimals
    if values.size and max(-float(values.min()), float(values.max())) * scale >= 2.0**63:
        raise problem(f"a value is too large for {decimals} decimals", "use fewer decimals, or scale the arrays down")
    units: NDArray[Any] = (
        np.rint(values.astype(np.float64) * scale) if values.dtype.kind == "f" else values.astype(np.int64) * scale
    )
    return np.ravel(units).astype(np.int64)


def _values(totals: bytes, decimals: int) -> NDArray[Any]:
    units = np.frombuffer(totals, np.int64)
    return units / 10.0**decimals if decimals else units.copy()
