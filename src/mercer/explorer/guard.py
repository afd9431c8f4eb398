"""Keeps other users and other sites out.

Any user of the machine can connect to loopback. Any page in the browser can send to it, or point a name of its own
at it.
"""

import re
import secrets

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, so that one forwarded by ssh works.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class OwnerOnly:
    """Refuses a request unless its path starts with the secret, its Host is loopback and any Origin is the page.

    The secret is in the path and not in a cookie, because a browser sends a cookie to every port of the host, where
    another user may be listening.
    """

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app, self._secret = app, secret.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_HEADERS]}
            await send(message)

        headers = Headers(scope=scope)
        host = headers.get("host", "")
        is_own = _LOOPBACK.fullmatch(host) and headers.get("origin") in (None, f"http://{host}")
        first_segment = scope["raw_path"][1:].partition(b"/")[0]
        answer = self._app
        if not is_own:
            answer = PlainTextResponse("The explorer answers only its own page, on 127.0.0.1 or localhost.", 403)
        elif not secrets.compare_digest(first_segment, self._secret):
            answer = PlainTextResponse("Open the whole address that mercer explore printed, with its secret.", 403)
        await answer(scope, receive, send_with_headers)
