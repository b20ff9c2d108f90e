import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from curvelens.models.images.limits import MAX_IMAGES_PER_REQUEST, MAX_REQUEST_BYTES
from tests.pictures import cell, field, letter, saved

CLASSIFY = "/v1/models/malaria/classify"


@pytest.fixture(scope="module")
def http(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=120) as http:
        yield http


def parts(*contents):
    return [("images", (f"{place}.png", content)) for place, content in enumerate(contents)]


def test_each_image_gets_its_own_answer_in_order(http):
    sent = parts(cell(infected=True), b"", cell(), b"text", cell()[:200], saved(letter()))
    results = http.post(CLASSIFY, files=sent).json()["results"]
    outcomes = [result["error"]["code"] if "error" in result else result["label"] for result in results]
    assert outcomes == ["parasitized", "empty_image", "uninfected", "not_an_image", "damaged_image", None]
    assert sum(results[0]["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize("kind", ["image/jpeg", "application/x-www-form-urlencoded", "application/json", None])
def test_a_raw_body_is_read_by_its_content(http, kind):
    response = http.post(CLASSIFY, content=cell(), headers={"content-type": kind} if kind else {})
    assert response.json()["results"][0]["label"] == "uninfected"


def test_a_part_needs_no_file_name_and_keeps_an_odd_one(http):
    response = http.post(CLASSIFY, files=[("images", (None, cell())), ("images", ('血 "1";.png', cell()))])
    assert [result["name"] for result in response.json()["results"]] == ["image 1", '血 "1";.png']


def test_embeddings_lie_on_the_sphere_whatever_the_picture(http):
    answer = http.post("/v1/models/malaria/embed", files=parts(cell(), saved(letter()))).json()
    points = np.array([result["embedding"] for result in answer["results"]])
    points[:, -1] += 1
    assert answer["metric"] == "l2"
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 1, atol=1e-5)


def test_an_answer_does_not_depend_on_its_company(http):
    def probabilities(*contents):
        results = http.post(CLASSIFY, files=parts(*contents)).json()["results"]
        return [result["probabilities"]["parasitized"] for result in results]

    cells = [cell(place, infected=place % 2) for place in range(40)]
    with ThreadPoolExecutor(8) as pool:
        singly = [each[0] for each in pool.map(probabilities, cells)]
    assert probabilities(*cells) == pytest.approx(singly, abs=1e-6)


def test_the_limit_on_images_is_exact(http):
    assert len(http.post(CLASSIFY, files=parts(*[cell()] * MAX_IMAGES_PER_REQUEST)).json()["results"]) == 1000
    assert http.post(CLASSIFY, files=parts(*[b"x"] * (MAX_IMAGES_PER_REQUEST + 1))).status_code == 413


def test_too_large_a_body_is_refused_before_it_is_sent(http):
    with socket.create_connection((http.base_url.host, http.base_url.port)) as connection:
        head = f"POST {CLASSIFY} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MAX_REQUEST_BYTES + 1}\r\n\r\n"
        connection.sendall(head.encode())
        assert b" 413 " in connection.recv(1000)


def multipart(content, boundary="; boundary=b"):
    return {"content": content, "headers": {"content-type": f"multipart/form-data{boundary}"}}


@pytest.mark.parametrize(
    ("path", "sent", "status", "cause"),
    [
        ("/v1/models/nope/classify", {"content": b"x"}, 404, "malaria"),
        ("/v1/nothing", {}, 404, "Not Found"),
        (CLASSIFY, {}, 422, "images"),
        (CLASSIFY, {"files": {"file": ("a.png", b"x")}}, 422, "'file'"),
        (CLASSIFY, multipart(b"--b\r\n(no header)\r\n"), 422, "malformed"),
        (CLASSIFY, multipart(b"nonsense", boundary=""), 422, "malformed"),
        (CLASSIFY, multipart(b'--b\r\nContent-Disposition: form-data; name="images"\r\n\r\nab'), 422, "cut off"),
        ("/v1/smears?haematocrit=0.4", {"content": b"x"}, 422, "haematocrit"),
        ("/v1/smears?red_cell_count=nan", {"content": b"x"}, 422, "red_cell_count"),
        ("/v1/smears?labb=x", {"content": b"x"}, 422, "labb"),
        ("/v1/smears?lab=x", {"content": b"x"}, 404, "no lab"),
        (CLASSIFY, {"headers": {"host": "rebound.example"}}, 403, "Host"),
        (CLASSIFY, {"headers": {"origin": "https://site.example"}}, 403, "Origin"),
        (CLASSIFY, {"headers": {"origin": "null"}}, 403, "Origin"),
    ],
)
def test_a_failed_request_names_its_cause(http, path, sent, status, cause):
    response = http.post(path, **sent)
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]


def test_smears_answers_in_the_public_shape_and_keeps_nothing(http):
    kept = http.get("/v1/slides").json()["total"]
    answer = http.post("/v1/smears", files=parts(field(1, 8).read(), saved(letter())), data={"haematocrit": 40}).json()
    cells = answer["results"][0]["cells"]
    assert answer["verdict"] == "positive"
    assert (answer["cells_counted"], answer["cells_infected"]) == (len(cells), sum(each["infected"] for each in cells))
    assert answer["parasitaemia"]["low"] < answer["parasitaemia"]["percent"] < answer["parasitaemia"]["high"]
    assert answer["parasites_per_ul"]["value"] > 0
    assert {"x", "y", "diameter", "probability"} <= cells[0].keys()
    assert answer["results"][1]["error"]["code"] == "not_a_smear"
    assert http.get("/v1/slides").json()["total"] == kept


@pytest.mark.parametrize("padding", [0, 100_000])
def test_a_query_is_json_whatever_its_content_type(http, padding):
    unknown, wrong = (
        http.post("/v1/galleries/none/query", content=f'{{"items": ["a"], "k": {k}}}' + " " * padding) for k in (1, 0)
    )
    assert (unknown.status_code, wrong.status_code, wrong.json()["error"]["message"][:2]) == (404, 422, "k:")


def test_the_documentation_lists_the_routes_and_loads_nothing_from_outside(http):
    assert "/v1/smears" in http.get("/openapi.json").json()["paths"]
    assert "://" not in http.get("/docs").text
