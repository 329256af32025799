import os
import socket
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from nital.app.server import AppServer
from nital.errors import NitalError
from nital.project.store import Project

STROKE = {"kind": "label", "points": [[5, 5], [30, 9]], "radius_px": 3, "phase": 1}


def create_client(address):
    return httpx.Client(base_url=address, trust_env=False, timeout=120)


@pytest.fixture
def client(start_server, steel):
    with create_client(start_server(steel).address) as client:
        yield client


def get_image_path(client):
    return f"api/images/{client.get('api/project').json()['images'][0]['key']}"


def test_every_request_needs_the_token_the_host_and_the_origin(client, steel):
    url, edits = client.base_url, f"{get_image_path(client)}/edits"
    for path in "/", "/api/project", "/main.js", "/wrong/api/project", "/%C3%A4/", f"{url.path[:-2]}/api/project":
        assert client.get(url.copy_with(raw_path=path.encode())).status_code == 403
    for headers in {"Host": f"example.test:{url.port}"}, {"Origin": "http://example.test"}, {"Origin": "null"}:
        assert client.post(edits, json=STROKE, headers=headers).status_code == 403
    assert not (steel / "nital").exists()
    assert client.post(edits, json=STROKE, headers={"Origin": f"http://127.0.0.1:{url.port}"}).status_code == 200
    assert "default-src 'self'" in client.get("").headers["Content-Security-Policy"]


def test_nothing_outside_the_projects_results_is_served(client, steel):
    (steel.parent / "other.txt").write_text("not the project's", encoding="utf-8")
    (results := steel / "nital/results").mkdir(parents=True)
    (results / "own.txt").write_text("the project's", encoding="utf-8")
    if os.name != "nt":
        (results / "link.txt").symlink_to(steel.parent / "other.txt")
    assert client.get("files/results/own.txt").text == "the project's"
    for path in "link.txt", "..%2F..%2F..%2Fother.txt", str(steel.parent / "other.txt"), "%00":
        assert client.get(f"files/results/{path}").status_code == 404
    assert client.get("..%2Fserver.py").status_code == 404


@pytest.mark.parametrize("name", ["../out.png", "/out.png", "nital/out.png", "a\\..\\out.png", "out.exe", "CON.png"])
def test_uploads_stay_among_the_projects_images(client, steel, name):
    assert client.put("api/files", params={"name": name}, content=b"x").status_code == 400
    assert not list(steel.parent.rglob("*out.*"))


def test_an_uploaded_recipe_cannot_name_files_outside_the_project(client):
    client.put("api/files?name=far.toml", content=b'kind = "phases"\nmodel = "../../../far.nital"')
    assert "outside the project" in client.post("api/run", json={"recipe": "far"}).json()["error"]


def test_invalid_requests_return_their_cause(client, steel):
    image = get_image_path(client)
    for path, body, cause in [
        (f"{image}/edits", STROKE | {"points": []}, "at least 1"),
        (f"{image}/scale", {"length": "far", "ends": [[0, 0], [50, 0]]}, "length with its unit"),
        (f"{image}/scale", {"length": "5um", "ends": [[0, 0], [1, 0]]}, "too close"),
        (f"{image}/scale", {"pixel_size_um": -1}, "greater than"),
        ("api/settings", {"phase_method": "magic"}, "hybrid"),
        ("api/settings", {"options": {"phases": {"measure": {"grid_points": 1}}}}, "greater than"),
        ("api/settings", {"options": {"phases": {"model": "../../far.nital"}}}, "cannot name a file"),
        ("api/settings", {"options": {"grains": {"reading": {"mask": "far"}}}}, "not an option"),
        ("api/settings", {"limits": {"grains": {"G": {"min": 8, "max": 7}}}}, "above max"),
        (f"{image}/edits", STROKE | {"kind": "smudge", "analysis": "grains"}, "no tool"),
        ("api/open", {"directory": str(steel.parent)}, "started on one folder"),
        ("api/classes", {"id": 1}, "2 to 32"),
        ("api/samples/steel", {}, "empty project"),
        ("api/recipes", {"analyses": ["grains"], "name": "a/b"}, "cannot name a file"),
    ]:
        response = client.post(path, json=body)
        assert (response.status_code, cause in response.json()["error"]) == (400, True), response.text
    (steel / "a-broken.png").write_bytes(b"no picture")
    client.post("api/refresh")
    assert "a-broken.png" in client.get(get_image_path(client)).json()["error"]


def test_the_command_listens_on_loopback_only_and_a_kill_loses_nothing(launch_command, steel):
    process, address = launch_command(steel)
    with create_client(address) as client:
        assert client.post(f"{get_image_path(client)}/edits", json=STROKE).status_code == 200
    if os.name != "nt":  # there, Python in a virtual environment is a child process
        listening = [
            connection.laddr
            for connection in psutil.Process(process.pid).net_connections()
            if connection.status == "LISTEN"
        ]
        assert listening == [("127.0.0.1", urlsplit(address).port)]
    process.kill()
    process.wait()
    assert [len(entry.edits) for entry in Project(steel).snapshot.images.values()] == [1, 0]


def test_a_restart_reuses_the_port_but_not_the_token(start_server, steel):
    (first := start_server(steel)).stop()
    second = start_server(steel)
    assert urlsplit(second.address).port == urlsplit(first.address).port
    with create_client(first.address) as client:
        assert client.get("api/project").status_code == 403


def test_only_recent_projects_can_be_opened_and_a_stale_page_cannot_write(start_server, steel):
    with create_client(start_server(None).address) as client:
        assert "not a recent project" in client.post("api/open", json={"directory": str(steel)}).json()["error"]
        assert client.put("api/records", params={"name": "../project.json"}, content=b"{}").status_code == 400
        assert client.put("api/records", params={"name": "edit.json"}, content=b"{}").status_code == 400
        headers = {"X-Nital-Session": client.get("api/project").json()["session_id"]}
        assert client.post("api/open", json={}, headers=headers).status_code == 200
        assert client.post("api/settings", json={"grain_method": "threshold"}, headers=headers).status_code == 507


def test_a_missing_folder_and_a_busy_port_are_refused(tmp_path):
    with pytest.raises(NitalError, match="not a folder"):
        AppServer(tmp_path / "nowhere", home=tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(NitalError, match="another --port"):
        AppServer(tmp_path, busy.getsockname()[1], home=tmp_path)
