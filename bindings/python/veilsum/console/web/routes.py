"""The calls that the page can make. Each is a POST of a JSON object, and all but signing in need a token."""

from __future__ import annotations

import asyncio
import mimetypes
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from veilsum._session import Session
from veilsum._streams import Analyst
from veilsum.console.web import catalogue
from veilsum.console.web.confirmations import Confirmations
from veilsum.console.web.examples import Examples
from veilsum.console.web.fields import Fields, Json
from veilsum.console.web.queries import Queries
from veilsum.console.web.refusal import Refusal
from veilsum.console.web.results import Results
from veilsum.console.web.saved import SavedQueries
from veilsum.console.web.sign_in import SignIn
from veilsum.console.web.views import Views
from veilsum.errors import Error

# Room for the 2 MB of SQL that the core takes, once it is escaped.
_MAX_BYTES = 4 << 20
_MAX_SIGN_IN_BYTES = 4 << 10
_MAX_CALLS_AT_ONCE = 32

_Call = Callable[[Fields], Json | Response]


def application(password: str, session: Session, folder: str, default_request: str | None) -> Starlette:
    sign_in, calls = SignIn(password), _calls(session, folder, default_request)
    # Starlette's own threads cannot be abandoned, so a long query would keep the command from stopping.
    threads = ThreadPoolExecutor(_MAX_CALLS_AT_ONCE)

    async def let_in(request: Request) -> Response:
        fields = await Fields.read(request, _MAX_SIGN_IN_BYTES)
        return JSONResponse({"token": await sign_in.token_for(fields.text("password"))})

    async def let_out(request: Request) -> Response:
        sign_in.sign_out(_token(request))
        return JSONResponse({})

    async def call(request: Request) -> Response:
        sign_in.check(_token(request))
        if (handler := calls.get(request.path_params["name"])) is None:
            raise Refusal("there is no such call", "reload the console's page", "gone")
        reply = await asyncio.wrap_future(threads.submit(handler, await Fields.read(request, _MAX_BYTES)))
        return reply if isinstance(reply, Response) else JSONResponse(reply)

    # Browsers run a module only under this type, and some systems' tables have another.
    mimetypes.add_type("text/javascript", ".js")
    routes = [
        Route("/api/sign-in", let_in, methods=["POST"]),
        Route("/api/sign-out", let_out, methods=["POST"]),
        Route("/api/{name:path}", call, methods=["POST"]),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(routes=routes, exception_handlers=dict.fromkeys([Refusal, Error, Exception], _failure))


def _calls(session: Session, folder: str, default_request: str | None) -> dict[str, _Call]:
    analyst, confirmations, results = Analyst(folder, retry_for=0), Confirmations(), Results()
    queries, views = Queries(session, confirmations, results), Views(session, analyst, confirmations)
    saved, examples = SavedQueries(Path(folder)), Examples(session, default_request)
    return {
        "task": lambda _: catalogue.task(session, default_request),
        "budget": lambda _: catalogue.budget(analyst),
        "examples": lambda _: examples.all(),
        "preview": queries.preview,
        "run": queries.run,
        "confirm": confirmations.confirm,
        "rows": results.rows,
        "csv": results.csv,
        "saved": lambda _: saved.all(),
        "saved/put": saved.put,
        "saved/delete": saved.delete,
        "views": lambda _: views.all(),
        "views/propose-add": views.propose_add,
        "views/propose-refresh": views.propose_refresh,
        "views/propose-drop": views.propose_drop,
    }


def _token(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


async def _failure(_: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return error.response()
    if isinstance(error, Error):
        return Refusal.of(error).response()
    if isinstance(error, ClientDisconnect):
        return Response(status_code=400)
    traceback.print_exception(error)
    return Refusal("the console has failed", "report this as a bug, with what its command printed", "bug").response()
