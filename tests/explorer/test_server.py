import http.client
import json
import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from mercer import explorer
from mercer.explorer.server import MOST_BYTES
from mercer.explorer.setting import MOST_POINTS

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
    assert json.loads(send("/api/fit", {"points": TWO}, Origin=origin).text)["model"]["status"] == "optimal"
    assert send("/", Host="localhost:9000").status == 200
    assert "default-src 'self'" in send("/").getheader("Content-Security-Policy")
    assert send("/../server.py").status == 404


def test_nothing_is_served_without_the_secret(send, address, hostile):
    secret = urlsplit(address).path.strip("/")
    assert hostile in send("/api/start").text
    assert send("/").getheader("Set-Cookie") is None
    assert send("").getheader("Location") == address
    for prefix in ("", "/", f"/{secret[:-1]}", f"/{secret}0", "/" + "0" * len(secret), "/%C3%A9", "/x/.."):
        for path, body in [("/", None), ("/app.js", None), ("/api/start", None), ("/api/fit", {"points": TWO})]:
            response = send(path, body, prefix)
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
    assert send("/api/fit", {"points": TWO}, **headers).status == 403


def test_a_form_cannot_post(send):
    assert send("/api/fit", {"points": TWO}, Content_Type="text/plain").status == 415


def test_bodies_and_points_are_limited(send):
    assert send("/api/fit", b" " * (MOST_BYTES + 1)).status == 413
    assert send("/api/fit", iter([b" " * (MOST_BYTES + 1)])).status == 413  # chunked, so with no stated length
    response = send("/api/fit", {"points": TWO * MOST_POINTS})
    assert (response.status, str(MOST_POINTS) in response.text) == (422, True)


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        pytest.param(b'{"points": ' + b"[" * 60_000 + b"]" * 60_000 + b"}", id="deeply nested"),
        {"points": [[float("nan"), 0, 0]]},
        {"points": [[0, 0, 99]]},
        {"points": TWO, "kernel": "os.system"},
        {"points": TWO, "C": -1},
        {"points": TWO, "degree": 10**6},
        {"points": TWO, "window": [0, 0, 0, 0]},
    ],
    ids=str,
)
def test_bad_settings_are_refused(send, body):
    assert send("/api/fit", body).status == 422


def test_a_question_with_no_answer_gets_a_message(send):
    for question in ("fit", "leave-one-out", "tune", "python"):
        assert "two classes" in json.loads(send(f"/api/{question}", {"points": []}).text)["message"]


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
