"""A client's reply as one vector: its layers and metrics times its count of examples, and then that count."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, MetricRecord, RecordDict
from numpy.typing import NDArray

from veilsum import _native
from veilsum._layers import Layout, layer_name
from veilsum._notes import problem, tell
from veilsum.errors import RoundError
from veilsum.flower._federation import Federation

# The name of the protocol's record, in messages and in a client's context.
RECORD = "veilsum"


def failure(cause: str, fix: str) -> RoundError:
    return RoundError(f"{cause}\n  fix: {fix}")


def shapes_of(arrays: ArrayRecord) -> str:
    """The layers' names and shapes, as they travel."""
    return json.dumps({name: list(array.shape) for name, array in arrays.items()})


@dataclass(frozen=True)
class Vector:
    """The form of the vectors for one `kind` of message, "train" or "evaluate"."""

    federation: Federation
    kind: str
    shapes: str

    @property
    def layout(self) -> Layout:
        return Layout({name: tuple(shape) for name, shape in json.loads(self.shapes).items()}, is_named=True)

    @property
    def metrics(self) -> list[str]:
        listed = self.federation.train_metrics if self.kind == "train" else self.federation.evaluate_metrics
        return sorted(set(listed) - {self.federation.weighted_by})

    @property
    def length(self) -> int:
        return self.layout.size + len(self.metrics) + 1

    def group(self) -> _native.PairwiseGroup:
        return self.federation.group(json.dumps([self.kind, self.shapes, self.metrics]), self.length)

    def encode(self, reply: RecordDict) -> bytes:
        """Whatever else `reply` has is left out, with a note."""
        layers = self._layers(reply)
        count, metrics = self._metrics(reply)
        if unsent := [*reply.config_records, *(() if layers else reply.array_records)]:
            tell([f"records kept from the server, which could read them: {', '.join(unsent)}"])
        bound, scale = self.federation.bound, float(count * 10**self.federation.decimals)
        units, start = np.zeros(self.length, np.int64), 0
        for name, values in (layers | metrics).items():
            if values.dtype.kind not in "biuf":
                raise problem(f"{name} has the type {values.dtype}", "give integers or floats")
            # NaN fails this comparison too.
            if values.size and not -bound <= float(values.min()) <= float(values.max()) <= bound:
                raise problem(
                    f"{name} has NaN, or a value beyond ±{bound}", "clip it, or raise the federation's `bound`"
                )
            weighted = np.multiply(values.ravel(), scale, dtype=np.float64)
            np.rint(weighted, out=units[start : start + values.size], casting="unsafe")
            start += values.size
        units[-1] = count
        return units.tobytes()

    def decode(self, totals: bytes, like: ArrayRecord) -> tuple[ArrayRecord, MetricRecord]:
        """The weighted means, with each layer in the type that it has in `like`, and the total count."""
        units = np.frombuffer(totals, np.int64)
        if (count := int(units[-1])) <= 0:
            raise failure("the clients have no examples, so there is no mean", "give some client data")
        means, arrays = units[:-1] / float(count * 10**self.federation.decimals), ArrayRecord()
        for name, mean in self.layout.split(means).items():
            kind = np.dtype(like[name].dtype)
            arrays[name] = Array(np.asarray(mean if kind.kind == "f" else np.rint(mean), kind))
        metrics = dict(zip(self.metrics, means[self.layout.size :].tolist(), strict=True))
        return arrays, MetricRecord(metrics | {self.federation.weighted_by: count})

    def _layers(self, reply: RecordDict) -> dict[str, NDArray[Any]]:
        if self.kind != "train":
            return {}
        if len(reply.array_records) != 1:
            raise problem(f"the reply has {len(reply.array_records)} ArrayRecords", "give one, with the model")
        (arrays,), layout = reply.array_records.values(), self.layout
        layers = {name: array.numpy() for name, array in arrays.items()}
        layout.check({name: layer.shape for name, layer in layers.items()}, "this client", "the server's model")
        return {layer_name(name): layers[str(name)] for name in layout.shapes}

    def _metrics(self, reply: RecordDict) -> tuple[int, dict[str, NDArray[Any]]]:
        given = {name: value for record in reply.metric_records.values() for name, value in record.items()}
        if len(given) != sum(map(len, reply.metric_records.values())):
            raise problem("two of the reply's MetricRecords have the same metric", "give each metric once")
        weighted_by, most = self.federation.weighted_by, self.federation.max_examples
        count = given.pop(weighted_by, None)
        if not isinstance(count, int | float) or not 0 <= count <= most or count % 1:
            cause = f"the reply's metric {weighted_by!r} is missing, or not a whole number from 0 to {most}"
            raise problem(cause, "give the number of examples, or raise the federation's `max_examples`")
        for name in self.metrics:
            if not isinstance(given.get(name), int | float):
                cause = f"the reply's metric {name!r} is missing, or not one number"
                raise problem(cause, f"give it, or take it out of the federation's `{self.kind}_metrics`")
        if unsent := sorted(given.keys() - self.metrics):
            tell([f"metrics kept from the server, as `{self.kind}_metrics` does not list them: {', '.join(unsent)}"])
        return int(count), {f"the metric {name!r}": np.array(given[name], np.float64) for name in self.metrics}
