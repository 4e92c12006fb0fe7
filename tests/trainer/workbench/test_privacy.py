"""Who may reach the workbench, and what it may reach."""

import json
import socket
from urllib.parse import quote

import pytest

from exid_trainer.workbench import server
from exid_trainer.workbench.workspace import Workspace
from tests.support.browsing import Visitor, workbench

SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


@pytest.fixture(scope="module")
def visitor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private") / "work"
    with workbench(folder) as address:
        yield Visitor(address, folder)


def test_only_its_own_pages_with_the_token_get_an_answer(visitor):
    port, cookie = visitor.address.port, visitor.cookie
    strangers = [
        {},
        {"Cookie": cookie["Cookie"] + "x"},
        cookie | {"Host": f"other.example:{port}"},
        cookie | {"Origin": "http://other.example"},
        cookie | {"Origin": f"http://127.0.0.1:{port + 1}"},
        cookie | {"Origin": "null"},
        cookie | {"Sec-Fetch-Site": "same-site"},
    ]
    for method, path, more, welcome in [
        ("GET", "/rules", {}, 200),
        ("GET", "/assets/editor.js", {}, 200),
        ("GET", SOCKET, UPGRADE, 101),
        ("POST", "/completions?offset=0", {}, 200),
        ("POST", "/text", {}, 422),
        ("PUT", "/cases?run=none&name=first.csv", {}, 400),
        ("PUT", "/files?name=first.csv", {}, 200),
    ]:
        assert {visitor.ask(method, path, more | each).status for each in strangers} == {403}
        assert not (visitor.folder / "first.csv").exists()
        assert visitor.ask(method, path, more | cookie).status == welcome
    assert visitor.ask("GET", "/?token=wrong", cookie).status == 403
    assert visitor.ask("GET", f"/?{visitor.address.query}", {"Host": "other.example"}).status == 403


def test_it_reads_and_writes_only_inside_its_folder(visitor):
    outside = visitor.folder.parent
    for name in "../up.csv", f"{outside}/up.csv", "..\\up.csv", ".hidden.csv", "sitecustomize.py":
        assert visitor.upload(name) == 400
        assert visitor.ask("PUT", f"/cases?run=..&name={quote(name)}", visitor.cookie).status == 400
    for name in "../up.rules", "proposals/../../up.rules", "runs/a.rules", "first.csv":
        typing = json.dumps({"name": name, "base": "", "text": "#"})
        headers = visitor.cookie | {"Content-Type": "application/json"}
        assert visitor.ask("POST", "/text", headers, typing).status == 400
    assert visitor.ask("GET", "/decisions?key=../../secret", visitor.cookie).status == 400
    (outside / "secret.csv").write_text("secret")
    (visitor.folder / "link.csv").symlink_to(outside / "secret.csv")
    assert visitor.upload("link.csv") == 200
    assert (outside / "secret.csv").read_text() == "secret"
    assert {"link.csv", "link-2.csv"} & {*Workspace.at(visitor.folder).logs()} == {"link-2.csv"}
    assert {path.name for path in outside.iterdir()} == {"work", "secret.csv"}
    assert visitor.ask("GET", "/report?run=..", visitor.cookie).status == 400
    assert visitor.ask("GET", "/assets/../guard.py", visitor.cookie).status == 404


def test_it_listens_on_the_loopback_address_alone_and_says_if_the_port_is_taken(cli):
    with server.listening(0) as listener:
        host, port = listener.getsockname()
        assert (listener.family, host) == (socket.AF_INET, "127.0.0.1")
        assert f"port {port}" in cli("open", "--no-browser", "--port", port, status=1).stderr
