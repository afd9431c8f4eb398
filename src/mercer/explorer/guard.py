"""Keeps other sites out. Any page in the user's browser can send to loopback, or point a name of its own at it."""

import re

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, so that one forwarded by ssh works.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class LocalOnly:
    """Refuses a request unless its Host is loopback and its Origin, if it has one, is the page itself."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_HEADERS]}
            await send(message)

        headers = Headers(scope=scope)
        host = headers.get("host", "")
        is_own = _LOOPBACK.fullmatch(host) and headers.get("origin") in (None, f"http://{host}")
        refusal = PlainTextResponse("The explorer answers only its own page, on 127.0.0.1 or localhost.", 403)
        await (self._app if is_own else refusal)(scope, receive, send_with_headers)
