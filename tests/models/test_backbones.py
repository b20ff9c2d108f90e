"""The built-in model whose backbone has external weights."""

import http.server
import shutil
import threading

import numpy as np
import pytest
import torch

from curvelens.app.client import Client, CurvelensError, ImageCaptions
from curvelens.models.bundle.backbones import Backbones
from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle
from curvelens.models.bundle.runtime import Session
from curvelens.models.errors import DownloadError
from curvelens.models.images.decode import load_pixels
from tests.people import crop
from tests.pictures import cell
from tests.processes import curvelens, free_port, running

FEWSHOT = Bundle.open(BUILT_IN / "fewshot")


def test_the_bundle_holds_none_of_the_backbone():
    assert sum(path.stat().st_size for path in FEWSHOT.folder.iterdir()) < 3e6


def test_int8_agrees_with_float_and_no_answer_depends_on_its_batch(backbone, tmp_path):
    whole = Backbones(tmp_path, backbone.parent).assembled(FEWSHOT)
    assert whole.name == "fewshot"
    pixels = np.stack([load_pixels(each, (224, 224)) for each in (crop(1).read(), cell(), crop(2).read())])
    exact, quick = (Session(whole.folder / graph) for graph in ("encoder.onnx", "encoder.int8.onnx"))
    together, alone = (quick.run(batch)["embedding"] for batch in (pixels, pixels[1:2]))
    np.testing.assert_allclose(together[1], alone[0], atol=1e-5)
    if torch.cpu.get_capabilities().get("avx512_vnni"):
        assert np.linalg.norm(together - exact.run(pixels)["embedding"], axis=1).max() < 0.25

    (whole.folder / "encoder.int8.onnx").write_bytes(b"damaged")
    assert Backbones(tmp_path, backbone).assembled(FEWSHOT).manifest == whole.manifest


def test_weights_that_fail_their_hash_leave_nothing(backbone, tmp_path):
    (tmp_path / "given").mkdir()
    with shutil.copyfile(backbone, tmp_path / "given" / "model.safetensors").open("r+b") as file:
        file.seek(10_000_000)
        file.write(b"other")
    with pytest.raises(DownloadError, match="no whole copy"):
        Backbones(tmp_path, tmp_path / "given").assembled(FEWSHOT)
    assert not list(tmp_path.rglob("*.onnx"))


class BreakingHub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        for name, value in {
            "X-Repo-Commit": "0" * 40,
            "ETag": '"1"',
            "Content-Length": FEWSHOT.manifest.backbone.size,
        }.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.server.asked += 1
        if self.server.asked > 1:
            self.send_error(403)
        else:
            self.do_HEAD()
            self.wfile.write(bytes(1000))

    def log_message(self, *_):
        pass


def test_a_download_that_breaks_off_says_what_to_do_and_harms_nothing(backbone, data, tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), BreakingHub) as hub:
        hub.asked, port, home = 0, free_port(), tmp_path / "home"
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with running("serve", "--port", port, "--home", home, port=port) as server, Client(server.url) as client:
            assert (client.describe("fewshot").graph, hub.asked) == (None, 0)
            with pytest.raises(CurvelensError, match="models fetch"):
                client.galleries.create("g", "fewshot")
            assert (client.galleries.all().galleries, list(home.rglob("*.onnx"))) == ([], [])
            assert client.classify("malaria", [cell()])[0].label == "uninfected"

            curvelens("models", "fetch", "fewshot", "--from", backbone.parent, "--home", home)
            client.galleries.create("g", "fewshot")
            client.items.add("g", [cell()], ImageCaptions(label="cell"))
            queries = [cell(1), next((data / "grocery/query/Leek").iterdir())]
            assert [each.label for each in client.classes.classify("g", queries).results] == ["cell", None]
            assert client.describe("fewshot").hash == FEWSHOT.hash
        hub.shutdown()
