"""Sums of arrays through one aggregator that reads none of them."""

import builtins
import contextlib
import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veilsum import _native
from veilsum._frames import Path
from veilsum._layers import Layers, Layout, has_layers, layer_name, numbers
from veilsum._notes import is_second, problem, tell
from veilsum._units import MAX_DECIMALS, exact_units, fit_range, float_bytes, from_units, number, settings, to_units
from veilsum.errors import InputError

_USUAL_DECIMALS = 6

# One party's arrays, under the names that errors give them.
_Named = dict[str, NDArray[Any]]


def secure_sum(
    arrays: Iterable[ArrayLike | Layers],
    scheme: Literal["pairwise", "lattice"] = "pairwise",
    *,
    decimals: int | Literal["auto"] | None = None,
    rounding: Literal["error", "allow"] = "error",
    drop: Iterable[int] = (),
    range: tuple[float, float] | None = None,
    out_of_range: Literal["error", "clamp"] = "error",
    epsilon: float | None = None,
    max_l1: float | None = None,
    corrupt: float | None = None,
    dropouts: float | None = None,
    min_group: int | None = None,
    failure_bits: int | None = None,
    graph: Literal["circulant", "rook", "complete"] = "circulant",
    post_quantum: bool = False,
    variant: Literal["noise-scaled", "message-scaled"] = "noise-scaled",
    batch: int | None = None,
    ring_degree: int | None = None,
) -> Any:  # noqa: ANN401
    """Adds up an array, or a list or dict of layers, from each party, with every role in this process.

    The result has the same structure, and is `int64` without decimals, or else `float64`. The parties at the positions
    `drop` leave once they have their keys. The other settings are the keys of a group's file. `range` is by default
    that of the values, and floats get as many decimals as it has room for; bare arrays get 6 where those will do.
    """
    is_lattice = is_second(scheme, "scheme", "pairwise", "lattice")
    clamps = is_second(out_of_range, "choice for values out of range", "error", "clamp")
    allows_rounding = is_second(rounding, "choice of rounding", "error", "allow")
    parties, layout, is_bare = _read_parties(arrays)
    dropped = {operator.index(party) for party in drop}
    if unknown := dropped.difference(builtins.range(len(parties))):
        raise problem(f"there is no party {min(unknown)} to drop", f"give positions from 0 to {len(parties) - 1}")
    if epsilon is not None and range is None:
        raise problem("`epsilon` needs a range that does not depend on the values", "give range=(lowest, highest)")
    every = [array for party in parties for array in party.values() if array.size]
    low, high = (
        (min(float(array.min()) for array in every), max(float(array.max()) for array in every))
        if range is None
        else _read_range(range)
    )
    counted = [] if allows_rounding else [party for at, party in enumerate(parties) if at not in dropped]

    if decimals is None and all(array.dtype.kind != "f" for array in every) and low % 1 == high % 1 == 0:
        decimals = 0
    if decimals is None or decimals == "auto":
        noise = None if epsilon is None else number(epsilon, "epsilon")
        size = None if max_l1 is None else number(max_l1, "max_l1")
        places = _native.decimals_for(len(parties), layout.size, (low, high), noise, size)
        if decimals is None and is_bare and range is None and len(parties) * max(-low, high) < 2**62 / 1e6:
            with contextlib.suppress(InputError):
                _check_rounding(counted, _USUAL_DECIMALS, is_bare)
                places, counted = _USUAL_DECIMALS, []
    elif decimals in builtins.range(MAX_DECIMALS + 1):
        places = int(decimals)
    else:
        raise problem(f"there cannot be {decimals!r} decimals", f'give 0 to {MAX_DECIMALS}, or "auto"')

    if range is None:
        units = [np.concatenate([to_units(array, places) for array in party.values()]) for party in parties]
        bounds = min(int(vector.min()) for vector in units), max(int(vector.max()) for vector in units)
    else:
        bounds = exact_units(low, places, "range"), exact_units(high, places, "range")
        owned = ({f"{name} of party {at}": array for name, array in party.items()} for at, party in enumerate(parties))
        units = [fit_range(party, places, bounds, clamps) for party in owned]
    _check_rounding(counted, places, is_bare)
    terms = settings(
        places,
        epsilon=epsilon,
        max_l1=max_l1,
        corrupt=corrupt,
        dropouts=dropouts,
        min_group=min_group,
        failure_bits=failure_bits,
        graph=graph,
        post_quantum=post_quantum,
        variant=variant,
        batch=batch,
        ring_degree=ring_degree,
    )
    totals, _, notes = _native.secure_sum([vector.tobytes() for vector in units], is_lattice, bounds, dropped, terms)
    tell(notes)
    layers = layout.split(from_units(totals, places))
    return layers[0] if is_bare else layers


class SumParty:
    """The party of a deployed sum whose folder this is. `relay` is for a group that uses drand.

    The parties' keys are bound to the `epsilon`, `max_l1`, `range` and `decimals` of the group's file. Any that is
    given here is a demand, and a group that has another is refused.
    """

    def __init__(
        self,
        folder: Path,
        *,
        relay: str | None = None,
        retry_for: float = 60,
        epsilon: float | None = None,
        max_l1: float | None = None,
        range: tuple[float, float] | None = None,
        decimals: int | None = None,
    ) -> None:
        self._folder, self._relay, self._retry_for = os.path.abspath(folder), relay, retry_for
        self._group = _native.group(folder)
        places = self._group["decimals"]
        demands = {
            "epsilon": epsilon,
            "decimals": decimals,
            "max_l1": None if max_l1 is None else exact_units(max_l1, places, "max_l1"),
            "range": None if range is None else tuple(exact_units(end, places, "range") for end in _read_range(range)),
        }
        for name, demand in demands.items():
            if demand is not None and demand != self._group[name]:
                fix = f"set `{name}` in the group's file, and set up every party's folder from that"
                raise problem(f"the group does not have this `{name}`", fix)

    def send(
        self,
        label: str,
        array: ArrayLike | Layers,
        *,
        timeout: float | None = None,
        rounding: Literal["error", "allow"] = "error",
        out_of_range: Literal["error", "clamp"] = "error",
    ) -> int:
        """Takes part in the round `label` until it closes, and returns among how many parties `array` was counted.

        Where the group's file has `layers`, `array` is a list or dict of those. Rounding that changes what it says is
        refused, and so is a value outside the range, unless that is accepted here or in the group's file.
        """
        group, layout, unrounded = self._group, _layout(self._group), None
        clamps = is_second(out_of_range, "choice for values out of range", "error", "clamp") or group["clamps"]
        allows_rounding = is_second(rounding, "choice of rounding", "error", "allow") or group["allows_rounding"]
        if layout is not None:
            layers = _name(layout, layout.arrange(array, "this party", "the group"))
            _check_rounding([] if allows_rounding else [layers], group["decimals"], is_bare=False)
        elif has_layers(array):
            line = f"layers = {Layout.of(array, 'this party').as_toml()}"
            raise problem("the group's file has no `layers`", f"give one array, or set up a group with {line}")
        else:
            layers = {"the array": (values := numbers(array))}
            unrounded = float_bytes(values) if values.dtype.kind == "f" and not allows_rounding else None
        vector = fit_range(layers, group["decimals"], group["range"], clamps).tobytes(), unrounded
        return _native.send_vector(self._folder, label, vector, self._relay, self._retry_for, timeout)


@dataclass(frozen=True)
class Totals:
    """A round's totals, as the group's `layers` or else in one dimension, and the number of parties in them."""

    values: Any
    parties: int


def sum_totals(folder: Path, label: str) -> Totals:
    """The totals of the round `label`, from the running aggregator whose folder this is."""
    totals, parties, notes = _native.sum_totals(folder, label)
    tell(notes)
    group = _native.group(folder)
    values, layout = from_units(totals, group["decimals"]), _layout(group)
    return Totals(values if layout is None else layout.split(values), parties)


def _read_parties(arrays: Iterable[ArrayLike | Layers]) -> tuple[list[_Named], Layout, bool]:
    """Each party's arrays, their layout, and whether each party gave a bare array."""
    if isinstance(arrays, Mapping) or hasattr(arrays, "columns"):
        raise problem(f"a {type(arrays).__name__} is not one array for each party", "give a list, or its to_numpy()")
    given = list(arrays)
    if any(map(has_layers, given)):
        layout = Layout.of(given[0], "party 0")
        if layout.size == 0:
            raise problem("the layers of party 0 have no values", "give at least one")
        parties = [_name(layout, layout.arrange(party, f"party {at}", "party 0")) for at, party in enumerate(given)]
        return parties, layout, False
    values = [numbers(array) for array in given]
    shapes = {array.shape for array in values}
    if len(shapes) != 1 or values[0].size == 0:
        raise problem(f"the arrays have the shapes {sorted(shapes)}", "give one for each party, alike and not empty")
    return [{"the array": array} for array in values], Layout({0: values[0].shape}, is_named=False), True


def _read_range(ends: tuple[float, float]) -> tuple[float, float]:
    if np.shape(ends) != (2,) or number(ends[0], "range") > number(ends[1], "range"):
        raise problem(f"{ends!r} is not a range", "give range=(lowest, highest)")
    return number(ends[0], "range"), number(ends[1], "range")


def _name(layout: Layout, layers: list[NDArray[Any]]) -> _Named:
    return dict(zip(map(layer_name, layout.shapes), layers, strict=True))


def _layout(group: dict[str, Any]) -> Layout | None:
    if (layers := group["layers"]) is None:
        return None
    shapes = {at if name is None else name: tuple(shape) for at, (name, shape) in enumerate(layers)}
    return Layout(shapes, is_named=layers[0][0] is not None)


def _check_rounding(parties: list[_Named], decimals: int, is_bare: bool) -> None:
    """Each position of bare arrays is a column. A layer is one as a whole, since single weights are often tiny."""
    for name in parties[0] if parties else ():
        if any(party[name].dtype.kind == "f" for party in parties):
            vectors = [float_bytes(party[name]) for party in parties]
            if is_bare:
                _native.check_positions(vectors, decimals)
            else:
                _native.check_layer(name, b"".join(vectors), decimals)
