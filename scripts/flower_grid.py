"""A Flower grid whose nodes run in this process, one after another, for tests and measurements.

Messages and contexts pass through Flower's own serialisation, so nodes share nothing and bytes can be counted.
"""

import time
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common import serde
from flwr.proto.message_pb2 import Message as WireMessage
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

RUN, SERVER, FIRST_NODE = 1, 1, 100


class LocalGrid(Grid):
    """Has a node for each of the `node_configs`. `app_seconds` is the time in `app`, and `wire_seconds` in between."""

    def __init__(self, app: ClientApp, node_configs: list[dict[str, Any]]) -> None:
        TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = RUN, SERVER, 1
        self.app = app
        self.contexts = {
            node: serde.context_to_proto(Context(RUN, node, config, RecordDict(), {}))
            for node, config in enumerate(node_configs, FIRST_NODE)
        }
        self.bytes_down = self.bytes_up = self.exchanges = 0
        self.app_seconds = self.wire_seconds = 0.0

    @property
    def run(self) -> Run:
        return Run.create_empty(RUN)

    def get_node_ids(self) -> Iterable[int]:
        return list(self.contexts)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        replies = [self.deliver(message) for message in messages]
        self.exchanges += bool(replies)
        return [reply for reply in replies if reply is not None]

    def deliver(self, message: Message) -> Message | None:
        """The node's reply. A subclass may lose it."""
        start, node = time.perf_counter(), message.metadata.dst_node_id
        message, size = _carry(message)
        self.bytes_down += size
        context, app_start = serde.context_from_proto(self.contexts[node]), time.perf_counter()
        reply = self.app(message, context)
        in_app = time.perf_counter() - app_start
        self.contexts[node] = serde.context_to_proto(context)
        reply, size = _carry(reply)
        self.bytes_up += size
        self.app_seconds += in_app
        self.wire_seconds += time.perf_counter() - start - in_app
        return reply

    def _unused(self, *arguments: Any, **options: Any) -> Any:  # noqa: ANN401
        raise NotImplementedError("this grid has only send_and_receive")

    set_run = create_message = get_nodes = push_messages = pull_messages = _unused


def _carry(message: Message) -> tuple[Message, int]:
    proto = serde.message_to_proto(message)
    proto.metadata.message_id = str(uuid4())
    wire = proto.SerializeToString()
    return serde.message_from_proto(WireMessage.FromString(wire)), len(wire)
