"""Compares one round of veilsum.flower with one of Flower's SecAgg+, in time, bytes and error.

Both run their own client mod and server code on one grid in this process, on one core, with the same updates and the
same client dropping out. Each round includes its set-up of keys, and training takes no time.
"""

import argparse
import logging
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")

import flwr
import numpy as np
from flower_grid import RUN, SERVER, LocalGrid
from flwr.app import ArrayRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.client import Client, NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_PARAMS_RECORD
from numpy.typing import NDArray

from veilsum.flower import Federation, SecureFedAvg, SecureMod, new_key

Vector = NDArray[Any]
# The grid with its counts, the round's seconds, and the mean.
Round = tuple[LocalGrid, float, Vector]

DROPPED = 0


class LosingGrid(LocalGrid):
    """One node goes silent when it is sent the model, which is after it has its keys."""

    def deliver(self, message: Message) -> Message | None:
        is_dropped = message.metadata.dst_node_id == list(self.contexts)[DROPPED]
        if is_dropped and message.content.array_records:
            return Message(Error(0, "gone"), reply_to=message)
        return super().deliver(message)


def examples(client: int) -> int:
    return 500 + client % 500


def with_veilsum(updates: list[Vector]) -> Round:
    app = ClientApp(mods=[SecureMod()])

    @app.train()
    def train(message: Message, context: Context) -> Message:
        client = int(context.node_config["partition-id"])
        metrics = MetricRecord({"num-examples": examples(client)})
        return Message(RecordDict({"arrays": ArrayRecord([updates[client]]), "metrics": metrics}), reply_to=message)

    with tempfile.TemporaryDirectory() as folder:
        path, keys = Path(folder, "federation.toml"), [f"{folder}/{client}.key" for client in range(len(updates))]
        members = "".join(f'{client} = "{new_key(key)}"\n' for client, key in enumerate(keys))
        path.write_text(f"dropouts = 0.2\n[members]\n{members}")
        configs = [
            {"partition-id": client, "veilsum-federation": str(path), "veilsum-key": key}
            for client, key in enumerate(keys)
        ]
        grid, model = LosingGrid(app, configs), ArrayRecord([np.zeros_like(updates[0])])
        start = time.perf_counter()
        result = SecureFedAvg(Federation.load(path)).start(grid, model, num_rounds=1)
        return grid, time.perf_counter() - start, result.arrays.to_numpy_ndarrays()[0]


def with_secaggplus(updates: list[Vector], shares: int) -> Round:
    class Trainer(NumPyClient):
        def __init__(self, client: int) -> None:
            self.client = client

        def fit(self, parameters: list[Vector], config: dict[str, Any]) -> tuple[list[Vector], int, dict[str, Any]]:
            return [updates[self.client]], examples(self.client), {}

    def client_fn(context: Context) -> Client:
        return Trainer(int(context.node_config["partition-id"])).to_client()

    grid = LosingGrid(ClientApp(client_fn, [secaggplus_mod]), [{"partition-id": n} for n in range(len(updates))])
    strategy = FedAvg(fraction_evaluate=0, initial_parameters=ndarrays_to_parameters([np.zeros_like(updates[0])]))
    context = LegacyContext(Context(RUN, SERVER, {}, RecordDict(), {}), ServerConfig(num_rounds=1), strategy)
    workflow, seconds = SecAggPlusWorkflow(shares, shares // 2 + 1), []

    def timed(grid: Any, context: Context) -> None:  # noqa: ANN401
        start = time.perf_counter()
        workflow(grid, context)
        seconds.append(time.perf_counter() - start)

    DefaultWorkflow(fit_workflow=timed)(grid, context)
    return grid, seconds[0], context.state.array_records[MAIN_PARAMS_RECORD].to_numpy_ndarrays()[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=20, help="at least 7")
    parser.add_argument("--values", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the round with the median time is shown")
    options = parser.parse_args()
    for name in ("flwr", "veilsum"):
        logging.getLogger(name).setLevel(logging.ERROR)
    updates = list(np.random.default_rng(1).normal(0, 0.1, (options.clients, options.values)).astype(np.float32))
    counts = [0.0 if client == DROPPED else examples(client) for client in range(options.clients)]
    mean = np.average(updates, axis=0, weights=counts)

    half = options.clients // 2 | 1
    contenders: dict[str, Callable[[], Round]] = {
        "veilsum, every pair": lambda: with_veilsum(updates),
        "SecAgg+, every pair": lambda: with_secaggplus(updates, options.clients),
        f"SecAgg+, {half} shares": lambda: with_secaggplus(updates, half),
    }
    passes = [[run() for run in contenders.values()] for _ in range(options.repeats)]
    medians = [sorted(rounds, key=lambda done: done[1])[len(rounds) // 2] for rounds in zip(*passes, strict=True)]
    print(f"{options.clients} clients x {options.values:,} values, one drops out, flwr {flwr.__version__}\n")
    print("| | Round, s | Ratio | Clients, s | Server, s | Wire, s | MB up | MB down | Exchanges | Worst error |")
    print("|---" * 10 + "|")
    for name, (grid, seconds, result) in zip(contenders, medians, strict=True):
        server = seconds - grid.app_seconds - grid.wire_seconds
        print(
            f"| {name} | {seconds:.2f} | {seconds / medians[0][1]:.1f} | {grid.app_seconds:.2f} | {server:.2f} "
            f"| {grid.wire_seconds:.2f} | {grid.bytes_up / 1e6:.1f} | {grid.bytes_down / 1e6:.1f} | {grid.exchanges} "
            f"| {np.abs(result - mean).max():.0e} |"
        )


if __name__ == "__main__":
    main()
