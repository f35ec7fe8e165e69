"""The command that serves the web console and the PostgreSQL port, until it is stopped."""

from __future__ import annotations

import argparse
import importlib.util
import os
import secrets
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from veilsum._notes import problem
from veilsum._session import Session
from veilsum.console.address import Address
from veilsum.errors import Error

_EXTRA = ["sqlglot", "starlette", "uvicorn"]

# Someone is waiting, and can try again.
_RETRY_SECONDS = 1


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    options = _parser().parse_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _serve(options)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        pass
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m veilsum.console",
        description="Serves an analyst's web console, and a PostgreSQL port for BI tools.",
        epilog="The password is VEILSUM_PASSWORD, or else one that is made at the start. Port 0 picks a free port.",
    )
    add = parser.add_argument
    add("folder", metavar="ANALYST", help="the analyst's folder")
    add("--listen", metavar="ADDR", type=Address.parse, default="127.0.0.1:8741", help="web console (%(default)s)")
    add("--pg", metavar="ADDR", type=Address.parse, default="127.0.0.1:8742", help="PostgreSQL port (%(default)s)")
    add("--table", metavar="NAME=PATH", type=_named_path, action="append", default=[], help="a table of your own")
    add("--request", metavar="PURPOSE", help="what is put to the streams' consent")
    return parser


def _named_path(text: str) -> tuple[str, str]:
    name, _, path = text.partition("=")
    if not name or not path:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=PATH, such as prices=prices.csv")
    return name, path


def _serve(options: argparse.Namespace) -> None:
    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        raise problem(f"the console needs {', '.join(missing)}", "pip install 'veilsum[console]'")
    from veilsum.console.postgres import Port
    from veilsum.console.web import serve

    given = os.environ.get("VEILSUM_PASSWORD")
    if given == "":
        raise problem("VEILSUM_PASSWORD is empty", "set it to a password, or unset it to have one made")
    password = given or secrets.token_hex(12)
    session = Session.deployed(options.folder, _tables(options.table), retry_for=_RETRY_SECONDS, reads_files=False)
    if options.request is not None and session.schema.example_request is None:
        raise problem("the task has no [consent], so it takes no request", "leave --request out")

    with ExitStack() as ports:
        with _binding("--listen", options.listen):
            listener = ports.enter_context(options.listen.listen())
        with _binding("--pg", options.pg):
            port = ports.enter_context(Port(session, options.pg, password, request=options.request))
        web, postgres = Address(*listener.getsockname()[:2]), Address(*port.address[:2])
        for address in [web, postgres]:
            if not address.is_loopback:
                print(
                    f"warning: {address} is not a loopback address, and there is no TLS: others on the network can "
                    "read the queries and answers, and take over a session\n"
                    "  fix: listen on 127.0.0.1, and reach it through an SSH tunnel",
                    file=sys.stderr,
                )
        print(f"console:    http://{web}/")
        print(f"PostgreSQL: postgresql://analyst@{postgres}/veilsum")
        print(f"password:   {'that of VEILSUM_PASSWORD' if given else password}", flush=True)
        serve(listener, options.listen.host, password, session, options.folder, options.request)


def _tables(named_paths: Sequence[tuple[str, str]]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for name, path in named_paths:
        if name in paths:
            raise problem(f"two tables are called {name!r}", "give each --table a name of its own")
        paths[name] = path
    return paths


@contextmanager
def _binding(option: str, address: Address) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None)
        cause = os.strerror(number) if number and number > 0 else "there is no such host"
        fix = f"give {option} another address, such as 127.0.0.1:0 for any free port"
        raise problem(f"cannot listen on {address}: {cause}", fix) from None
