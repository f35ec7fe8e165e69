"""The web console: a page in `static`, and the JSON routes that it calls."""

from __future__ import annotations

import os
import socket

import uvicorn

from veilsum._session import Session
from veilsum.console.web.guard import Guard
from veilsum.console.web.routes import application


def serve(
    listener: socket.socket, host: str, password: str, session: Session, folder: str, request: str | None
) -> None:
    """Serves until a signal comes, and then raises that signal again. `host` is the name that it was told to have."""
    config = uvicorn.Config(
        Guard(application(password, session, os.path.abspath(folder), request), host),
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        log_level="critical",
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run([listener])
