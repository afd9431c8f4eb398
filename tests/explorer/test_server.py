import asyncio
import http.client
import json
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from mercer import explorer
from mercer.compute.budget import Budget
from mercer.explorer import server
from mercer.explorer.server import MOST_BYTES, application
from mercer.explorer.setting import MOST_POINTS, PlaneSetting

TWO = [[0, 0, 0], [1, 1, 1]]


@pytest.fixture
def send(address):
    def send(path, body=None, prefix=None, **headers):
        """The path follows the secret, unless another prefix is given."""
        path = (urlsplit(address).path[:-1] if prefix is None else prefix) + path
        connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=60)
        headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): v for name, v in headers.items()}
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    return send


def test_it_answers_its_own_page(send, address):
    origin = f"http://{urlsplit(address).netloc}"
    assert json.loads(send("/api/plane/fit", {"points": TWO}, Origin=origin).text)["model"]["status"] == "optimal"
    assert send("/", Host="localhost:9000").status == 200
    assert "default-src 'self'" in send("/").getheader("Content-Security-Policy")
    assert send("/../server.py").status == 404


def test_nothing_is_served_without_the_secret(send, address, hostile):
    secret = urlsplit(address).path.strip("/")
    assert hostile in send("/api/start").text
    assert send("/").getheader("Set-Cookie") is None
    assert send("").getheader("Location") == address
    for prefix in ("", "/", f"/{secret[:-1]}", f"/{secret}0", "/" + "0" * len(secret), "/%C3%A9", "/x/.."):
        for path in ("/", "/app.js", "/api/start", "/api/columns/0/1", "/api/plane/fit"):
            response = send(path, {"points": TWO} if path.endswith("fit") else None, prefix)
            assert response.status == 403
            assert secret not in response.text + str(response.getheaders())
    assert send("/api/start", prefix="", Connection="Upgrade", Upgrade="websocket").status == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "localhost.example.com"},
        {"Host": "example.com", "Origin": "http://example.com"},
        {"Origin": "http://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
    ids=str,
)
def test_other_hosts_and_origins_are_refused(send, headers):
    assert send("/api/start", **headers).status == 403
    assert send("/api/plane/fit", {"points": TWO}, **headers).status == 403


def test_a_form_cannot_post(send):
    assert send("/api/plane/fit", {"points": TWO}, Content_Type="text/plain").status == 415


def test_bodies_and_points_are_limited(send):
    assert send("/api/plane/fit", b" " * (MOST_BYTES + 1)).status == 413
    assert send("/api/plane/fit", iter([b" " * (MOST_BYTES + 1)])).status == 413  # chunked, so with no stated length
    response = send("/api/plane/fit", {"points": TWO * MOST_POINTS})
    assert (response.status, str(MOST_POINTS) in response.text) == (422, True)


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        pytest.param(b'{"points": ' + b"[" * 60_000 + b"]" * 60_000 + b"}", id="deeply nested"),
        {"points": [[float("nan"), 0, 0]]},
        {"points": [[0, 0, 99]]},
        {"points": TWO, "kernel": "os.system"},
        {"points": [[0, 0, 2]]},
        {"points": TWO, "spread": [0, 1]},
        {"points": TWO, "C": -1},
        {"points": TWO, "degree": 10**6},
        {"points": TWO, "window": [0, 0, 0, 0]},
    ],
    ids=str,
)
def test_bad_settings_are_refused(send, body):
    assert send("/api/plane/fit", body).status == 422


def test_a_question_with_no_answer_gets_a_message(send):
    for question in ("fit", "held-out", "tune", "python"):
        assert "two classes" in json.loads(send(f"/api/plane/{question}", {"points": []}).text)["message"]
        assert "two values of x" in json.loads(send(f"/api/curve/{question}", {"points": []}).text)["message"]


def test_a_curve_has_limits_too(send):
    for body in (
        {"points": [[0, 0]] * 101},
        {"points": TWO},
        {"points": [], "lam": 0},
        {"points": [], "loss": "hinge"},
    ):
        assert send("/api/curve/fit", body).status == 422


def test_only_the_files_columns_can_be_chosen(send):
    assert json.loads(send("/api/columns/3/0").text)["columns"] == [3, 0]
    assert [send(f"/api/columns/{pair}").status for pair in ("1/1", "0/4", "-1/0", "a/b")] == [404] * 4


def test_a_question_stops_only_when_its_own_page_hangs_up(monkeypatch):
    started, deadlines = threading.Semaphore(0), []

    def endless(setting):
        deadlines.append(Budget.current().deadline)
        started.release()
        while True:
            Budget.current().check()
            time.sleep(0.001)

    async def ask(app, hang_up):
        messages = [{"type": "http.request", "body": b'{"points": []}'}]

        async def receive():
            return messages.pop() if messages else await hang_up.wait() and {"type": "http.disconnect"}

        path, headers = "/s/api/plane/tune", [(b"host", b"localhost"), (b"content-type", b"application/json")]
        scope = {"type": "http", "method": "POST", "path": path, "raw_path": path.encode(), "headers": headers}
        await app(scope, receive, lambda _: asyncio.sleep(0))

    async def two_tabs():
        app, tabs = application([], "s"), []
        for _ in range(2):
            tabs.append((hang_up := asyncio.Event(), asyncio.create_task(ask(app, hang_up))))
            await asyncio.to_thread(started.acquire)
        states = [[deadline.is_set for deadline in deadlines]]
        for hang_up, task in tabs:
            hang_up.set()
            await task
            states.append([deadline.is_set for deadline in deadlines])
        return states

    monkeypatch.setitem(server._ANSWERS[PlaneSetting], "tune", endless)
    with ThreadPoolExecutor(1) as thread:  # Playwright may have an event loop on this one
        assert thread.submit(asyncio.run, two_tabs()).result() == [[False, False], [True, False], [True, True]]


def test_it_listens_on_loopback_alone(monkeypatch):
    bound = []
    monkeypatch.setattr("uvicorn.Server.run", lambda _, sockets: bound.extend(one.getsockname() for one in sockets))
    explorer.serve([], ready=bound.append)
    assert bound[0].startswith("http://{}:{}/".format(*bound[1]))
    assert bound[1][0] == "127.0.0.1"


def test_each_run_has_a_long_secret_of_its_own(monkeypatch):
    addresses = []
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    for _ in range(2):
        explorer.serve([], ready=addresses.append)
    first, second = (urlsplit(address).path.strip("/") for address in addresses)
    assert first != second
    assert len(first) >= 32


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError, match="Choose another"):
        explorer.serve([], taken.getsockname()[1])


def test_the_page_names_no_other_site():
    text = "".join(file.read_text("utf-8") for file in (Path(explorer.__file__).parent / "static").iterdir())
    assert set(re.findall(r"https?://[^\"' ]+", text)) == {"http://www.w3.org/2000/svg"}
