"""A model's layers as one vector, and back."""

import json
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veilsum._notes import problem

Layers = Sequence[ArrayLike] | Mapping[Any, ArrayLike]


def numbers(array: Any, what: str = "an array") -> NDArray[Any]:  # noqa: ANN401
    fix = "give integers or floats in a regular array, with none missing"
    try:
        values = np.asarray(array)
    except ValueError as error:
        raise problem(f"{what} is not regular: {error}", fix) from error
    if values.dtype.kind not in "biuf":
        raise problem(f"{what} has the type {values.dtype}", fix)
    if np.ma.is_masked(array) or not np.isfinite(values).all():
        raise problem(f"{what} has a value that is masked, NaN or infinite", fix)
    return values


def has_layers(given: object) -> bool:
    """Whether it is a dict, or a list of arrays that do not stack into one."""
    if not isinstance(given, list | tuple):
        return isinstance(given, Mapping)
    try:
        return not all(map(np.isscalar, given)) and len({np.shape(layer) for layer in given}) > 1
    except ValueError:
        return True


def layer_name(key: Hashable) -> str:
    return f"the layer {key!r}"


def read_layers(given: object, owner: str) -> dict[Hashable, NDArray[Any]]:
    """Each layer under its name, or under its position in a list."""
    if not isinstance(given, Mapping | list | tuple):
        raise problem(f"{owner} is of the type {type(given).__name__}", "give a list or a dict of layers")
    items = given.items() if isinstance(given, Mapping) else enumerate(given)
    return {key: numbers(layer, f"{layer_name(key)} of {owner}") for key, layer in items}


@dataclass(frozen=True)
class Layout:
    """The layers' shapes, in the order that they have in a vector."""

    shapes: dict[Hashable, tuple[int, ...]]
    is_named: bool

    @classmethod
    def of(cls, given: object, owner: str) -> "Layout":
        shapes = {key: layer.shape for key, layer in read_layers(given, owner).items()}
        return cls(shapes, isinstance(given, Mapping))

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def arrange(self, given: object, owner: str, source: str) -> list[NDArray[Any]]:
        """The layers of `owner` in this order, unless they differ from these, which are those of `source`."""
        layers, fix = read_layers(given, owner), "give every party the same layers"
        if isinstance(given, Mapping) != self.is_named:
            raise problem(f"the layers of {source} are a {'dict' if self.is_named else 'list'}, unlike {owner}'s", fix)
        self.check({key: layer.shape for key, layer in layers.items()}, owner, source)
        return [layers[key] for key in self.shapes]

    def check(self, shapes: Mapping[Any, tuple[int, ...]], owner: str, source: str) -> None:
        fix = "give every party the same layers"
        for key, shape in self.shapes.items():
            if key not in shapes:
                raise problem(f"{owner} lacks {layer_name(key)}, which {source} has", fix)
            if shapes[key] != shape:
                raise problem(f"{layer_name(key)} has the shape {shapes[key]} in {owner}, and {shape} in {source}", fix)
        for key in shapes:
            if key not in self.shapes:
                raise problem(f"{owner} has {layer_name(key)}, which {source} lacks", fix)

    def split(self, vector: NDArray[Any]) -> Any:  # noqa: ANN401
        """A list or a dict of views of `vector`."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()], dtype=np.int64)
        layers = [
            part.reshape(shape) for part, shape in zip(np.split(vector, ends), self.shapes.values(), strict=False)
        ]
        return dict(zip(self.shapes, layers, strict=True)) if self.is_named else layers

    def as_toml(self) -> str:
        """The value of `layers` in a group's file."""
        if not self.is_named:
            return str([list(shape) for shape in self.shapes.values()])
        entries = (f"{json.dumps(str(key), ensure_ascii=False)} = {list(shape)}" for key, shape in self.shapes.items())
        return f"{{ {', '.join(entries)} }}"
