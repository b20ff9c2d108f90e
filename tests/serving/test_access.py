"""A server on the network: keys, logs, and what it connects to."""

import json
import os
import stat
from types import SimpleNamespace

import httpx
import pytest

from curvelens.app.client import Client, ImageCaptions, RequestError, SmearOptions
from curvelens.models.errors import AccessError
from curvelens.serving.api.keys import Keys
from curvelens.serving.settings import Settings
from tests.people import crop
from tests.pictures import cell, field
from tests.processes import curvelens, free_port, running, wait_until

SECRET = "Zebedee"
PATIENTLY = {"trust_env": False, "timeout": 120}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A key that is set is asked for on the loopback too, so no test need listen on the network."""
    folder, port = tmp_path_factory.mktemp("guarded"), free_port()
    options = ("--port", port, "--home", folder / "home", "--api-key", "old-key,new-key")
    with (folder / "log").open("w") as log, running("serve", *options, port=port, stderr=log) as server:
        reader = curvelens("key", "--read-only", "--home", folder / "home").stdout.strip()
        yield SimpleNamespace(url=server.url, home=folder / "home", log=folder / "log", reader=reader)


def test_off_the_loopback_a_key_is_made_once_and_kept_private(tmp_path):
    assert Keys.of(Settings(home=tmp_path / "home")).grant(b"") == "write"
    first, again = (Keys.of(Settings(home=tmp_path / "home", host="0.0.0.0")) for _ in range(2))
    key = curvelens("key", "--home", tmp_path / "home").stdout.strip()
    assert (first, first.grant(b""), first.grant(key.encode()), len(key)) == (again, None, "write", 48)
    paths = (tmp_path / "home", *(tmp_path / "home" / "keys").iterdir())
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths)


def routes(url):
    paths = httpx.get(f"{url}/openapi.json", **PATIENTLY).json()["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


def test_every_route_but_health_needs_a_key_and_only_reading_ones_take_a_reader(guarded):
    def statuses(**headers):
        with httpx.Client(base_url=guarded.url, headers=headers, **PATIENTLY) as http:
            return {route: http.request(*route).status_code for route in routes(guarded.url)}

    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic new-key"}):
        assert {path for (_, path), status in statuses(**headers).items() if status != 401} == {
            "/v2/health/live",
            "/v2/health/ready",
        }
    open_to_readers = {route for route, status in statuses(**{"X-API-Key": guarded.reader}).items() if status != 403}
    assert {path.rpartition("/")[2] for method, path in open_to_readers if method != "GET"} == {
        *("classify", "embed", "attributes", "previews", "smears", "search", "query", "compare", "vectors", "infer")
    }
    assert not {("POST", "/v1/galleries/{name}/vectors"), ("POST", "/v1/galleries/{name}/attributes")} & open_to_readers


def test_the_client_and_the_commands_carry_a_key(guarded, monkeypatch):
    with Client(guarded.url, key="old-key") as writer, Client(guarded.url, key=guarded.reader) as reader:
        writer.galleries.create("g")
        writer.items.add("g", [crop(1)])
        assert reader.search.by_images("g", [crop(1)]).results[0].hits
        with pytest.raises(RequestError, match="only read"):
            reader.galleries.delete("g")
        job = writer.jobs.add_images("g", [crop(2)])
        for write in (lambda: reader.jobs.add_images("g", [crop(3)]), lambda: reader.jobs.cancel(job.id)):
            with pytest.raises(AccessError, match="only read"):
                write()
        assert reader.jobs.wait(job.id).state == "done"
    assert "curvelens key" in curvelens("gallery", "list", "--url", guarded.url, fails=True).stderr
    monkeypatch.setenv("CURVELENS_API_KEY", "new-key")
    assert "reid" in curvelens("gallery", "list", "--url", guarded.url).stdout


def test_the_log_is_json_with_request_ids_and_holds_no_name_or_key(guarded):
    with Client(guarded.url, key="new-key") as client:
        client.galleries.create(SECRET)
        client.items.add(SECRET, [crop(1)], ImageCaptions(label=SECRET))
        client.slides.create([field(1)], SmearOptions(patient=SECRET))
    headers = {"X-Request-ID": "call-7", "Authorization": "Bearer new-key"}
    failed = httpx.delete(f"{guarded.url}/v1/galleries/{SECRET}/labels?label={SECRET}2", headers=headers, **PATIENTLY)
    wait_until(lambda: "call-7" in guarded.log.read_text())
    (last,) = (line for line in map(json.loads, guarded.log.read_text().splitlines()) if line["request_id"] == "call-7")
    assert failed.headers["X-Request-ID"] == last["request_id"]
    assert (last["route"], last["status"], last["error"]) == ("delete_label", 404, "not_found")
    assert not any(word in guarded.log.read_text() for word in (SECRET, "new-key", guarded.reader))


def test_an_unforeseen_failure_is_logged_without_its_message(tmp_path, monkeypatch):
    script = (
        "from curvelens.serving.service import Service\n"
        f"Service.classify = Service.describe = lambda *_: {{}}['{SECRET}']\n"
    )
    (tmp_path / "sitecustomize.py").write_text(script)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with (
        (tmp_path / "log").open("w") as log,
        running("serve", "--port", port := free_port(), port=port, stderr=log) as server,
    ):
        answer = httpx.get(f"{server.url}/v1/models/malaria", **PATIENTLY)
        wait_until(lambda: "KeyError" in (tmp_path / "log").read_text())
    (line,) = (json.loads(line) for line in (tmp_path / "log").read_text().splitlines() if "KeyError" in line)
    assert (answer.status_code, line["request_id"]) == (500, answer.headers["X-Request-ID"])
    assert SECRET not in (tmp_path / "log").read_text() + answer.text


def test_no_route_takes_a_path_or_a_url(guarded):
    spec = httpx.get(f"{guarded.url}/openapi.json", **PATIENTLY).json()
    operations = [operation for methods in spec["paths"].values() for operation in methods.values()]
    names = {each["name"] for operation in operations for each in operation.get("parameters", ())}
    bodies = json.dumps([operation.get("requestBody") for operation in operations])
    for name, schema in spec["components"]["schemas"].items():
        names |= set(schema.get("properties", ())) if f'/{name}"' in bodies else set()
    assert not {"path", "url", "uri", "file", "folder"} & names
    with Client(guarded.url, key="new-key") as client, pytest.raises(RequestError, match="no model"):
        client.galleries.create("h", str(guarded.home.parent))
    with Client(guarded.url, key="new-key") as client:
        assert client.classify("malaria", [os.fsencode(guarded.log), cell()])[0].error.code == "not_an_image"
