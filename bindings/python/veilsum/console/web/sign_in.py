"""The password, and the tokens that it buys.

A browser sends a cookie to every port of a host, so any other local server would get it. The page therefore keeps its
token in `sessionStorage`, which is for one port alone, and sends it in a header, which no other page can set.
"""

from __future__ import annotations

import asyncio
import hashlib
import hmac
import secrets

from veilsum.console.web.refusal import Refusal

_SECONDS_AFTER_A_WRONG_GUESS = 1


class SignIn:
    def __init__(self, password: str) -> None:
        self._password = _digest(password)
        self._tokens: set[bytes] = set()
        self._queue = asyncio.Lock()

    async def token_for(self, password: str) -> str:
        """Guesses wait in one queue, in order. So many at once are no faster, and the analyst's turn always comes."""
        async with self._queue:
            if not hmac.compare_digest(_digest(password), self._password):
                await asyncio.sleep(_SECONDS_AFTER_A_WRONG_GUESS)
                fix = "use the one that the command printed, or that of VEILSUM_PASSWORD"
                raise Refusal("the password is wrong", fix, "signed-out")
        token = secrets.token_urlsafe(32)
        self._tokens.add(_digest(token))
        return token

    def check(self, token: str) -> None:
        if _digest(token) not in self._tokens:
            raise Refusal("you are not signed in", "sign in with the console's password", "signed-out")

    def sign_out(self, token: str) -> None:
        self._tokens.discard(_digest(token))


def _digest(secret: str) -> bytes:
    """Comparing digests shows neither the length nor a prefix of a secret."""
    return hashlib.sha256(secret.encode(errors="surrogateescape")).digest()
