"""The page's files and its questions, served on loopback to whoever holds the secret.

Loopback alone is no protection. Any user of the machine can connect to it, and any page in the browser can send to
it, or point a name of its own at it.
"""

import asyncio
import contextlib
import re
import secrets
import socket
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from threadpoolctl import threadpool_limits

from mercer.compute.budget import Budget, Cancelled
from mercer.explorer import curve, plane
from mercer.explorer.datasets import Dataset
from mercer.explorer.scenes import Scene
from mercer.explorer.scripts import curve_script, plane_script
from mercer.explorer.setting import CurveSetting, PlaneSetting, Setting
from mercer.explorer.tuning import tune

MOST_BYTES = 128 * 1024  # the most points, at full precision, take about 60 kB
_SECRET_BYTES = 24  # as in Jupyter's token

_ANSWERS: dict[type[Setting], dict[str, Callable[[Any], dict[str, Any]]]] = {
    PlaneSetting: {"fit": plane.picture, "held-out": plane.held_out, "tune": tune, "python": plane_script},
    CurveSetting: {"fit": curve.picture, "held-out": curve.held_out, "tune": tune, "python": curve_script},
}

# Stated here, because some systems' registries call scripts plain text, and browsers then refuse them.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

# Any port, so that one forwarded by ssh works.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def serve(
    scenes: Sequence[Scene], port: int = 0, ready: Callable[[str], object] = print, dataset: Dataset | None = None
) -> None:
    """Serve the page on loopback until Ctrl-C. `ready` gets its secret address; port 0 takes any that is free.

    A `dataset` comes before the scenes, with a chooser of its columns.
    """
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OSError(f"Port {port} cannot be opened. Choose another, or 0 for any that is free. {error}") from None
    # Connections inherit this. Without it, each reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    secret = secrets.token_hex(_SECRET_BYTES)
    app = application(scenes, secret, dataset)
    config = uvicorn.Config(app, log_level="error", ws="none", lifespan="off", proxy_headers=False)
    # The matrices are small, and BLAS's idle threads would spin on the cores that the browser needs to draw.
    with listener, threadpool_limits(1, "blas"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the page shows each fit's status
        for scene in scenes:  # compile now, and not under the user's pointer
            _ANSWERS[type(scene.setting)]["fit"](scene.setting)
        with contextlib.suppress(KeyboardInterrupt):
            ready(f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/")
            uvicorn.Server(config).run([listener])


def application(scenes: Sequence[Scene], secret: str, dataset: Dataset | None = None) -> Starlette:
    """The web application. Every route lies under `/secret/`, which the page reaches by relative addresses."""
    start = {
        "scenes": [scene.for_page() for scene in ([dataset.scene(), *scenes] if dataset else scenes)],
        "columns": dataset.names if dataset else [],
        "run": secrets.token_hex(8),  # a tab keeps its edits under this, so none are applied to another run's file
    }
    routes = [Route("/api/start", JSONResponse(start), methods=["GET"])]
    if dataset:
        routes.append(Route("/api/columns/{across:int}/{up:int}", partial(_columns, dataset), methods=["GET"]))
    for kind, answers in _ANSWERS.items():
        for question, answer in answers.items():
            routes.append(Route(f"/api/{kind.kind}/{question}", partial(_reply, kind, answer), methods=["POST"]))
    for file in (Path(__file__).parent / "static").iterdir():
        if file.suffix in _TYPES:
            page = Response(file.read_bytes(), media_type=_TYPES[file.suffix])
            routes.append(Route("/" + file.name.removesuffix("index.html"), page, methods=["GET"]))
    return Starlette(routes=[Mount(f"/{secret}", routes=routes)], middleware=[Middleware(OwnerOnly, secret)])


def _columns(dataset: Dataset, request: Request) -> Response:
    across, up = request.path_params["across"], request.path_params["up"]
    if across == up or max(across, up) >= len(dataset.names):
        raise HTTPException(404, f"Choose two different columns, from 0 to {len(dataset.names) - 1}.")
    return JSONResponse(dataset.scene((across, up)).for_page())


async def _reply(kind: type[Setting], answer: Callable[[Any], dict[str, Any]], request: Request) -> Response:
    """Answer one question. A page withdraws its own by hanging up, which stops the work and affects no other page."""
    setting, budget = await _setting(kind, request), Budget.of()

    def work() -> dict[str, Any]:
        try:
            with budget.active():
                return answer(setting)
        except ValueError as error:
            return {"message": str(error)}
        except Cancelled:
            return {}

    hanging_up = asyncio.ensure_future(request.receive())  # once the body is read, nothing else can arrive
    hanging_up.add_done_callback(lambda _: budget.deadline.cancel())
    try:
        return JSONResponse(await run_in_threadpool(work))
    finally:
        hanging_up.cancel()


async def _setting(kind: type[Setting], request: Request) -> Setting:
    # Another site's form cannot send this type without a CORS preflight, which this server never grants.
    if request.headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        raise HTTPException(415, "Send application/json.")
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BYTES:
                raise HTTPException(413, f"A request may hold at most {MOST_BYTES:,} bytes. Send fewer points.")
        return kind.model_validate_json(body)
    except ClientDisconnect:
        raise HTTPException(400, "The request was cut short.") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise HTTPException(422, f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}") from None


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
