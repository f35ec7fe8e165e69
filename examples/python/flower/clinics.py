"""A Flower app in which clinics train a logistic regression on made-up patients. One drops out of round 2."""

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from numpy.typing import NDArray

from veilsum.flower import Federation, SecureFedAvg, SecureMod

TRUTH = np.array([1.5, -2, 0.5, 0, 1, -1, 0.25, 2])

client = ClientApp(mods=[SecureMod()])
server = ServerApp()


def patients(seed: int, count: int) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count, len(TRUTH)))
    return features, features @ TRUTH + 1 + rng.normal(0, 0.3, count) > 0


@client.train()
def train(message: Message, context: Context) -> Message:
    clinic = int(context.node_config["partition-id"])
    if (clinic, message.content["config"]["server-round"]) == (0, 2):
        raise ConnectionError("this clinic's database is down")
    features, is_ill = patients(clinic, 30 + 20 * clinic)
    weights, bias = message.content["arrays"].to_numpy_ndarrays()
    for _ in range(10):
        errors = 1 / (1 + np.exp(-features @ weights - bias)) - is_ill
        weights, bias = weights - features.T @ errors / len(errors), bias - errors.mean()
    arrays = ArrayRecord({"weights": Array(weights), "bias": Array(bias)})
    metrics = MetricRecord({"num-examples": len(errors), "error": float(np.abs(errors).mean())})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


def accuracy(server_round: int, arrays: ArrayRecord) -> MetricRecord:
    (features, is_ill), (weights, bias) = patients(100, 2000), arrays.to_numpy_ndarrays()
    return MetricRecord({"accuracy": float(np.mean((features @ weights + bias > 0) == is_ill))})


@server.main()
def main(grid: Grid, context: Context) -> None:
    strategy = SecureFedAvg(Federation.load(str(context.run_config["federation"])))
    model = ArrayRecord({"weights": Array(np.zeros(len(TRUTH))), "bias": Array(np.zeros(1))})
    result = strategy.start(grid, model, int(context.run_config["rounds"]), evaluate_fn=accuracy)
    for number, metrics in result.train_metrics_clientapp.items():
        score = result.evaluate_metrics_serverapp[number]["accuracy"]
        clients, examples = metrics["num-clients"], metrics["num-examples"]
        print(f"round {number}: {clients} clients, {examples} examples, accuracy {score:.3f}", flush=True)
