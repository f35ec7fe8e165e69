"""The listening port, and a thread for each of its clients."""

from __future__ import annotations

import atexit
import itertools
import threading
import time

from veilsum import _native
from veilsum._notes import problem
from veilsum._session import Session
from veilsum.console.postgres._protocol import Conversation
from veilsum.console.postgres._queries import Queries
from veilsum.console.postgres._settings import USER

MAX_CLIENTS = 100

# How long `close` waits for queries that are still running.
_GRACE_SECONDS = 2


class Port:
    """Listens at once, or raises `OSError`, and serves on background threads until it is closed.

    `address` is where it listens, with a free port in place of 0. `request` goes with each query, for consent.
    """

    def __init__(
        self, session: Session, address: tuple[str, int], password: str, request: str | int | None = None
    ) -> None:
        if not password:
            raise problem("the password is empty", "give one")
        self._queries = Queries(session, request)
        self._port = _native.PostgresPort(*address, USER, password)
        self.address: tuple[str, int] = self._port.address
        self._threads: dict[Conversation, threading.Thread] = {}
        self._acceptor = threading.Thread(target=self._accept, name="veilsum-postgres", daemon=True)
        self._acceptor.start()
        atexit.register(self.close)

    def close(self) -> None:
        """Frees the address, and hangs up on every client."""
        atexit.unregister(self.close)
        self._port.close()
        self._acceptor.join()
        deadline = time.monotonic() + _GRACE_SECONDS
        for conversation in self._threads:
            conversation.hang_up()
        for thread in self._threads.values():
            thread.join(max(0, deadline - time.monotonic()))

    def __enter__(self) -> Port:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self) -> None:
        numbers = itertools.cycle(range(1, 1 << 31))
        while (client := self._port.accept()) is not None:
            conversation = Conversation(client, self._queries, next(numbers))
            if not self._make_room():
                conversation.turn_away(MAX_CLIENTS)
                continue
            thread = threading.Thread(target=conversation.serve, name="veilsum-postgres-client", daemon=True)
            thread.start()
            self._threads[conversation] = thread

    def _make_room(self) -> bool:
        """When the port is full, the client that has been idle longest gives way. A pool just connects again."""
        self._threads = {known: thread for known, thread in self._threads.items() if thread.is_alive()}
        if len(self._threads) < MAX_CLIENTS:
            return True
        idle = {known: since for known in self._threads if (since := known.idle_since) is not None}
        if not idle:
            return False
        longest = min(idle, key=idle.__getitem__)
        longest.hang_up()
        del self._threads[longest]
        return True
