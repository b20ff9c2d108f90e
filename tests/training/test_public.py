"""`data get`, against a server of the test's own."""

import gzip
import hashlib
import io
import shutil
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from PIL import Image

from curvelens.models.errors import DownloadError
from curvelens.models.progress import no_progress
from curvelens.training.data.public import fetching
from curvelens.training.data.public.catalogue import SETS
from tests.pictures import write_classes
from tests.processes import curvelens

RECORDS = np.random.default_rng(0).integers(256, size=(3, 3073), dtype=np.uint8)
RECORDS[:, 0] = [0, 1, 1]


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        content, asked = self.server.files[self.path[1:]], self.headers["Range"]
        tag = hashlib.sha256(content).hexdigest()
        start = int(asked[6:-1]) if asked and self.headers["If-Range"] == tag else 0
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(content) - start)
        self.send_header("ETag", tag)
        self.end_headers()
        self.wfile.write(content[start:][: self.server.most])

    def log_message(self, *_):
        pass


@pytest.fixture
def publisher():
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.files, server.starts, server.most = {}, [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def cifar(publisher):
    buffer, files = (
        io.BytesIO(),
        {"batches.meta.txt": b"cat\ndog\n", "data_batch_1.bin": RECORDS, "test_batch.bin": RECORDS[:1]},
    )
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(f"cifar-10-batches-bin/{name}")).size = len(bytes(content))
            archive.addfile(member, io.BytesIO(bytes(content)))
    (download,) = SETS["cifar10"].downloads
    publisher.files[download.name] = buffer.getvalue()
    return replace(SETS["cifar10"], downloads=(replace(download, md5=hashlib.md5(buffer.getvalue()).hexdigest()),))


def test_a_broken_download_resumes_and_ends_as_class_folders(publisher, cifar, tmp_path):
    publisher.most = 1001
    with pytest.raises(DownloadError, match="again"):
        fetching.fetch(cifar, tmp_path / "cifar10", publisher.url, no_progress)
    assert not (tmp_path / "cifar10").exists()
    publisher.most = None
    fetching.fetch(cifar, tmp_path / "cifar10", publisher.url, no_progress)
    assert publisher.starts == [0, 1000, 2000, 3000, 4000]
    assert [path.name for path in tmp_path.iterdir()] == ["cifar10"]
    image = Image.open(tmp_path / "cifar10" / "train" / "dog" / "data_batch_1_00002.png")
    assert np.array_equal(np.asarray(image)[..., 1].ravel(), RECORDS[2, 1025:2049])


def test_a_file_that_is_not_the_publishers_is_refused(publisher, cifar, tmp_path):
    with pytest.raises(DownloadError, match="checksum"):
        fetching.fetch(SETS["cifar10"], tmp_path / "cifar10", publisher.url, no_progress)
    publisher.files["cell_images.zip"] = b"<html>Sign in</html>"
    with pytest.raises(DownloadError, match="not as it was published"):
        fetching.fetch(SETS["nih-malaria"], tmp_path / "nih", publisher.url, no_progress)


def test_mnist_becomes_a_folder_for_each_digit(publisher, tmp_path):
    for each in SETS["mnist"].downloads:
        publisher.files[each.name] = gzip.compress(bytes(16 + 784) if "images" in each.name else bytes(8) + b"\7")
    fetching.fetch(SETS["mnist"], tmp_path / "mnist", publisher.url, no_progress)
    assert [Image.open(path).size for path in tmp_path.glob("mnist/*/7/*.png")] == [(28, 28)] * 2


def test_the_terms_come_before_any_download(publisher, tmp_path):
    write_classes(tmp_path / "zipped" / "cell_images", 1, 1)
    archive = shutil.make_archive(tmp_path / "cell_images", "zip", tmp_path / "zipped")
    publisher.files["cell_images.zip"] = (tmp_path / archive).read_bytes()
    command = ("data", "get", "nih-malaria", "--into", tmp_path / "sets", "--mirror", publisher.url)
    assert "Terms:" in curvelens(*command, fails=True).stdout
    assert not publisher.starts
    curvelens(*command, "--yes")
    assert (tmp_path / "sets" / "nih-malaria" / "Uninfected" / "C0_0.png").is_file()
    assert "image-net.org" in curvelens("data", "get", "miniimagenet", "--yes", fails=True).stderr
