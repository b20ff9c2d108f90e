import pytest

from curvelens.app.client import Client, CurvelensError, ImageSource, RequestError
from tests.pictures import cell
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
