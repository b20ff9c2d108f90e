"""The gallery routes, as a program with no client of ours calls them."""

import io
import json
import re

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from curvelens.app.client import CurvelensError, ImageCaptions, ItemPaging, LabelPaging, Merger
from tests.people import crop


@pytest.fixture
def http(url):
    with httpx.Client(base_url=f"{url}/v1/galleries", trust_env=False, timeout=60) as http:
        assert http.put("/g", json={"model": "reid"}).json()["size"] == 0
        yield http
        assert http.delete("/g").status_code == 204


def parts(*images):
    return [("images", (image.name, image.read())) for image in images]


def test_items_are_added_searched_corrected_and_deleted(http):
    for who, camera in ((1, 3), (1, 4), (2, 4)):
        form = {"label": f"p{who}", "metadata": json.dumps({"camera": camera})}
        (added,) = http.post("/g/items", files=parts(crop(who, camera)), data=form).json()["results"]
    found = http.post("/g/search?k=5", files=parts(crop(1)), data={"filter": '{"camera": {"$ne": 3}}'}).json()
    hits = found["results"][0]["hits"]
    assert [(hit["label"], hit["match"], hit["metadata"]) for hit in hits] == [
        ("p1", True, {"camera": 4}),
        ("p2", False, {"camera": 4}),
    ]
    item = f"/g/items/{added['id']}"
    assert http.patch(item, json={"label": 7}).json()["label"] == "7"
    assert http.get(f"{item}/original").content == crop(2, 4).read()
    by_vector = http.post("/g/query", json={"vectors": [http.get(item).json()["vector"]], "k": 1}).json()
    assert by_vector["results"][0]["hits"][0]["id"] == added["id"]
    assert http.get("/g/values?field=camera").json() == {"values": [3, 4]}
    assert [http.delete(item).status_code, http.get(item).status_code, http.get("/g").json()["size"]] == [204, 404, 2]
    assert http.get("/g/items", params={"filter": '{"camera": 3}'}).json()["total"] == 1


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("/g/search?k=0", {}, "k: "),
        ("/g/search?filter=camera", {}, "not JSON"),
        ("/g/search?filter=[1]", {}, "filter: "),
        ('/g/search?filter={"a":{"$near":1}}', {}, r"\$near"),
        ("/g/search?crop=[0.5,0,0.5,1]", {}, "crop"),
        ('/g/items?metadata={"a":NaN}', {}, "metadata"),
        ('/g/items?metadata={"a":"\\ud800"}', {}, "metadata"),
        ("/g/items?label=a%00b", {}, "NUL"),
        ("/g/items?captions=[{},{}]", {}, "2 captions"),
        ("/g/vectors", {"items": [{"vector": [1, 2]}]}, "has 2 numbers"),
        ("/g/vectors", {"items": [{"vector": [float("nan")] * 512}]}, "NaN"),
        ("/g/vectors", {"items": [{"vector": [[1], "a"]}]}, "list of numbers"),
        ("/g/query", {"k": 3}, "either"),
        ("", {}, "archive"),
    ],
)
def test_a_bad_request_names_its_cause_and_changes_nothing(http, path, content, cause):
    body = json.dumps(content) if content else crop(1).read()
    answer = http.post(
        path or str(http.base_url).rstrip("/"), content=body, headers={"content-type": "application/json"}
    )
    assert answer.status_code == 422
    assert re.search(cause, answer.json()["error"]["message"])
    assert http.get("/g").json()["size"] == 0


@settings(max_examples=15, suppress_health_check=[HealthCheck.too_slow])
@given(st.text(min_size=1).map(str.strip).filter(lambda text: text and "\0" not in text))
def test_any_text_is_a_label(client, label):
    name = "名 %2e?#'\""
    client.galleries.create(name, "malaria")
    (item,) = client.items.add(name, [crop(1)], ImageCaptions(label=label, metadata={label: label}))
    assert client.items.page(name, ItemPaging(label=label)).items[0].metadata == {label: label}
    assert client.labels.page(name, LabelPaging(search=label)).labels[0].label == item.label == label
    assert client.labels.merge(name, Merger(labels=[label], into=f"{label}!")) == 1
    assert client.labels.delete(name, f"{label}!") == 1


def test_the_client_moves_a_gallery_and_never_takes_an_id_for_a_path(http, client):
    client.items.add("g", [crop(1)])
    client.galleries.export_archive("g", file := io.BytesIO())
    file.seek(0)
    assert client.galleries.import_archive("moved", file).size == 1
    with pytest.raises(CurvelensError, match="neither a name nor an id"):
        client.items.get("g", "..")


def test_the_description_of_the_api_resolves(url):
    described = httpx.get(f"{url}/openapi.json", trust_env=False)
    referred = set(re.findall(r'"\$ref":"([^"]+)"', described.text))
    assert referred <= {f"#/components/schemas/{name}" for name in described.json()["components"]["schemas"]}
