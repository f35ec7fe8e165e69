"""One server's share of a query over its archive, on Apache Spark.

A server with `executor = "spark"` runs `python -m veilsum.spark`, and sends it an *order* and *parts*: the plan, and
for each shard the names and hashes of the files that it needs. Spark hands out the parts and adds up the partial
shares. Each task reads its own files, so no key passes through the JVM. docs/archive.md is the manual.
"""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterable
from functools import reduce
from typing import BinaryIO

try:
    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("pyspark is missing\n  fix: install veilsum with its extra, [spark]") from error

from veilsum import _native
from veilsum.errors import StorageError

__all__ = ["evaluate"]

# A task costs a fifth of a second by itself, so it gets many shards; and no more, so that little is lost with it.
_PARTS_PER_TASK = 512

# A partial share has up to 128 MiB, and Spark lets a job return 1 GiB. So executors add them up, this many in a task,
# until few enough are left for the driver.
_FAN_IN = 32
_PARTIALS_FOR_DRIVER = 2

# The names of properties that Spark itself keeps out of its logs.
_SECRET = re.compile("secret|password|token|access[.]?key", re.IGNORECASE)


def evaluate(context: SparkContext, order: bytes, parts: list[bytes]) -> bytes:
    """The sum of the parts' shares. A file that is missing or changed raises `StorageError`."""

    # Spark would bury an exception in a Java stack trace, so one travels as a value.
    def of_task(own: Iterable[bytes]) -> list[bytes | StorageError]:
        try:
            return [_native.evaluate_parts(order, list(own))]
        except StorageError as error:
            return [error]

    def add(one: bytes | StorageError, other: bytes | StorageError) -> bytes | StorageError:
        if isinstance(one, StorageError) or isinstance(other, StorageError):
            return one if isinstance(one, StorageError) else other
        return _native.add_partials(one, other)

    cores = context.defaultParallelism
    waves = -(-len(parts) // (cores * _PARTS_PER_TASK))
    tasks = max(1, min(len(parts), cores * waves))
    partials = context.parallelize(parts, tasks).mapPartitions(of_task)
    while tasks > _PARTIALS_FOR_DRIVER:
        tasks = -(-tasks // _FAN_IN)
        numbered = partials.mapPartitionsWithIndex(lambda task, own: [(task // _FAN_IN, reduce(add, own))])
        partials = numbered.partitionBy(tasks, int).values()
    total = partials.reduce(add)
    if isinstance(total, StorageError):
        raise total
    return total


def _read_request(requests: BinaryIO) -> list[bytes]:
    """Its frames, or none once the server has gone."""

    def read(length: int) -> bytes:
        if len(data := requests.read(length)) < length:
            raise EOFError
        return data

    def number() -> int:
        return int.from_bytes(read(4), "little")

    try:
        return [read(number()) for _ in range(number())]
    except EOFError:
        return []


def _serve(context: SparkContext, requests: BinaryIO, replies: BinaryIO) -> None:
    """Any failure of Spark itself ends this process, and the server starts another."""
    while frames := _read_request(requests):
        try:
            reply = b"\0" + evaluate(context, frames[0], frames[1:])
        except StorageError as error:
            reply = b"\1" + error.args[1]
        replies.write(len(reply).to_bytes(4, "little") + reply)
        replies.flush()


def _main() -> None:
    argparse.ArgumentParser(prog="python -m veilsum.spark", description="Started by `veilsum serve`.").parse_args()
    # Any user can read a process's arguments, so Spark's properties come in the environment.
    properties: dict[str, str] = json.loads(os.environ.pop("VEILSUM_SPARK_CONF", "{}"))

    # The JVM inherits standard output, which must carry nothing but replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.environ.setdefault("PYSPARK_PYTHON", properties.get("spark.pyspark.python", sys.executable))
    defaults = {"spark.app.name": "veilsum", "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    pairs = list((defaults | properties).items())
    # What the JVM starts with shows in the list of processes, so it is told the secrets afterwards.
    gateway = launch_gateway(SparkConf().setAll([pair for pair in pairs if not _SECRET.search(pair[0])]))
    with SparkContext(conf=SparkConf().setAll(pairs), gateway=gateway) as context:
        _serve(context, sys.stdin.buffer, replies)


if __name__ == "__main__":
    _main()
