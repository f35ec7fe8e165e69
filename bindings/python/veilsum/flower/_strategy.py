"""The strategy that Flower's ServerApp runs."""

import logging
from collections.abc import Iterable

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from veilsum.flower._aggregator import Aggregator
from veilsum.flower._federation import Federation
from veilsum.flower._vector import Vector, shapes_of


class SecureFedAvg(Strategy):
    """Federated averaging, weighted by examples, among clients that have `SecureMod`.

    Clients get the records `arrays` and `config`, as from Flower's FedAvg. They evaluate too if the federation has
    `evaluate_metrics`. `step_timeout` is the seconds to wait at each step but their own work, which the `timeout` of
    `start` limits. A round with too few clients raises `RoundError`.
    """

    def __init__(self, federation: Federation, *, step_timeout: float = 120) -> None:
        self._federation, self._step_timeout = federation, step_timeout
        self._aggregators: dict[str, tuple[Grid, Aggregator]] = {}
        self._model = ArrayRecord()

    def summary(self) -> None:
        least, members = self._federation.group("", 1).min_total, len(self._federation.members)
        logging.getLogger("flwr").info("\t└──> Masked means of at least %d of %d clients", least, members)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._model = arrays
        return self._aggregator("train", shapes_of(arrays), grid).begin(_content(server_round, arrays, config))

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[ArrayRecord, MetricRecord]:
        return self._means("train", replies)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if not self._federation.evaluate_metrics:
            return []
        return self._aggregator("evaluate", "{}", grid).begin(_content(server_round, arrays, config))

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return self._means("evaluate", replies)[1] if self._federation.evaluate_metrics else None

    def _aggregator(self, kind: str, shapes: str, grid: Grid) -> Aggregator:
        known = self._aggregators.get(kind)
        if known is None or known[0] is not grid or known[1].vector.shapes != shapes:
            self._aggregators[kind] = grid, Aggregator(Vector(self._federation, kind, shapes), grid, self._step_timeout)
        return self._aggregators[kind][1]

    def _means(self, kind: str, replies: Iterable[Message]) -> tuple[ArrayRecord, MetricRecord]:
        _, aggregator = self._aggregators[kind]
        totals, clients = aggregator.finish(replies)
        arrays, metrics = aggregator.vector.decode(totals, self._model)
        metrics.setdefault("num-clients", clients)
        return arrays, metrics


def _content(server_round: int, arrays: ArrayRecord, config: ConfigRecord) -> RecordDict:
    return RecordDict({"arrays": arrays, "config": ConfigRecord({**config, "server-round": server_round})})
