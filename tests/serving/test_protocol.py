"""The Open Inference Protocol, through NVIDIA's own client, and the whole API against its description."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tritonclient import http as triton
from tritonclient.utils import InferenceServerException

from curvelens.models.images.decode import load_pixels
from tests.pictures import cell
from tests.processes import free_port, running

CELLS = [cell(infected=True), cell(), cell(1)]
PIXELS = np.stack([load_pixels(each, (64, 64)) for each in CELLS])


@pytest.fixture
def server(url):
    with triton.InferenceServerClient(url.removeprefix("http://")) as server:
        yield server


def tensor(name, array, kind, binary=True):
    return triton.InferInput(name, list(array.shape), kind).set_data_from_numpy(array, binary_data=binary)


def test_metadata_and_readiness(server):
    assert server.is_server_live() and server.is_server_ready() and server.is_model_ready("malaria", "1")  # noqa: PT018
    assert not server.is_model_ready("nope")
    assert "binary_tensor_data" in server.get_server_metadata()["extensions"]
    described = server.get_model_metadata("malaria")
    assert described["inputs"] == [{"name": "pixels", "datatype": "UINT8", "shape": [-1, 64, 64, 3]}]
    assert {each["name"]: each["shape"] for each in described["outputs"]}["embedding"] == [-1, 33]


@pytest.mark.parametrize("binary", [True, False])
def test_pixels_and_files_get_the_answers_of_the_main_api(server, client, binary):
    expected = [list(each.probabilities.values()) for each in client.classify("malaria", CELLS)]
    wanted = [triton.InferRequestedOutput("probabilities", binary_data=binary)]
    for given in (tensor("pixels", PIXELS, "UINT8", binary), tensor("images", np.array(CELLS, object), "BYTES")):
        answer = server.infer("malaria", [given], outputs=wanted, request_id="7")
        np.testing.assert_allclose(answer.as_numpy("probabilities"), expected, atol=1e-6)
        assert (answer.get_response()["id"], answer.as_numpy("embedding")) == ("7", None)
    assert server.infer("malaria", [given]).as_numpy("embedding").shape == (3, 33)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (tensor("pixels", PIXELS[:, :32], "UINT8"), r"\[N, 64, 64, 3\]"),
        (tensor("pixels", PIXELS.astype(np.float32), "FP32"), "UINT8"),
        (tensor("images", np.array([cell(), b"text"], object), "BYTES"), "image 2: This is not an image"),
    ],
)
def test_a_wrong_tensor_is_named(server, given, cause):
    with pytest.raises(InferenceServerException, match=cause):
        server.infer("malaria", [given])


def test_no_generated_request_ends_in_a_server_error(tmp_path):
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.model" = "malaria"\n"path.name" = "g"\n')
    with running(
        "serve", "--port", port := free_port(), "--home", tmp_path, port=port, stderr=subprocess.DEVNULL
    ) as server:
        options = ("--checks=not_a_server_error", "--phases=fuzzing", "--max-examples=8", "--seed=0")
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *options]
        subprocess.run([*command, "--exclude-path=/v1/slides/example"], cwd=tmp_path, check=True)
