"""Keeps other web pages from driving, reading or framing the console."""

from __future__ import annotations

import ipaddress
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veilsum.console.web.refusal import Refusal

_POLICY = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy to make trusted types, the browser refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
]

_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """Middleware that checks who a request is for and from, and gives every response the headers above."""

    def __init__(self, application: ASGIApp, host: str) -> None:
        self._application, self._names = application, {"localhost", host.lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(Headers(scope=scope))
        await (refusal.response() if refusal else self._application)(scope, receive, send_guarded)

    def _refusal(self, headers: Headers) -> Refusal | None:
        host = headers.get("host", "")
        if not self._is_own(host):
            fix = "open it by the address that the command printed, or give that name to --listen"
            return Refusal("the console is not served under this host name", fix, "forbidden")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return Refusal("the request comes from another web page", "use the console's own page", "forbidden")
        return None

    def _is_own(self, host: str) -> bool:
        """DNS rebinding needs a name, so any IP address is safe. So is any port, which a tunnel may change."""
        name = re.sub(r":[0-9]+\Z", "", host).lower()
        try:
            ipaddress.ip_address(name.removeprefix("[").removesuffix("]"))
        except ValueError:
            return name in self._names
        return True
