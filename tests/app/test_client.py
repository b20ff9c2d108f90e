import httpx
import pytest

from curvelens.app.client import Client, CurvelensError, ImageSource, RequestError
from tests.pictures import cell, field
from tests.processes import free_port


def test_paths_and_bytes_mix_and_a_missing_file_fails_alone(client, tmp_path):
    (tmp_path / "a.png").write_bytes(cell())
    first, missing, last = client.classify("malaria", [tmp_path / "a.png", str(tmp_path / "b.png"), cell()])
    assert (first.name, first.label, last.label) == (str(tmp_path / "a.png"), "uninfected", "uninfected")
    assert "No such file" in missing.error.message


def test_a_job_past_the_servers_limit_is_split(client):
    content = cell()
    images = [ImageSource.from_bytes(content, str(number)) for number in range(1100)]
    assert [result.name for result in client.embed("malaria", images).results] == [image.name for image in images]


def test_client_and_service_give_the_same(client, service):
    images = [ImageSource.from_bytes(cell(infected=True))]
    assert client.classify("malaria", images) == service.classify("malaria", images)
    assert client.describe("malaria") == service.describe("malaria")


def test_no_images_give_no_results(client):
    assert (client.classify("malaria", []), client.embed("malaria", []).results) == ([], [])


def test_a_refusal_carries_its_code_and_status(client):
    with pytest.raises(RequestError, match="no model") as raised:
        client.describe("a?b")
    assert (raised.value.code, raised.value.status) == ("not_found", 404)


def test_no_server_is_one_clear_error():
    with Client(f"127.0.0.1:{free_port()}") as client, pytest.raises(CurvelensError, match="curvelens serve"):
        client.models()


def test_a_proxy_is_never_given_images_for_this_machine(url, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("NO_PROXY", "")
    with Client(url) as client:
        assert client.classify("malaria", [cell()])[0].label == "uninfected"


def test_fields_that_a_newer_server_adds_are_passed_over(url, monkeypatch):
    maps = ("stages", "probabilities", "figures", "recipe", "metadata")

    def grown(value, key=None):
        if isinstance(value, list):
            return [grown(each) for each in value]
        if not isinstance(value, dict) or key == "recipe":
            return value
        return {name: grown(each, name) for name, each in value.items()} | ({} if key in maps else {"new": [1]})

    def request(*arguments, send=httpx.Client.request, **options):
        answer = send(*arguments, **options)
        return httpx.Response(answer.status_code, json=grown(answer.json()), request=answer.request)

    with Client(url) as client:
        slide, gallery = client.slides.create([field(1)]), client.galleries.create("grown")
        calls = (
            client.models,
            client.labs.all,
            lambda: client.classify("malaria", [cell()]),
            lambda: client.slides.get(slide.id),
            lambda: client.search.by_images(gallery.name, [cell()]),
            lambda: client.galleries.get(gallery.name),
        )
        before = [call() for call in calls]
        with monkeypatch.context() as newer:
            newer.setattr(httpx.Client, "request", request)
            assert [call() for call in calls] == before
            with pytest.raises(RequestError, match="no model"):
                client.describe("none")
        client.galleries.delete(gallery.name)
