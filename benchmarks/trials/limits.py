"""One thing past each limit: how soon it is refused, and how much memory the server then needs."""

import io
import json
import socket
import time
import zipfile
import zlib
from collections.abc import Callable

import httpx

from benchmarks.harness import server
from curvelens.models.images.limits import MAX_IMAGE_BYTES, MAX_REQUEST_BYTES
from curvelens.serving.api.bodies import MOST_BODY_BYTES
from tests.pictures import cell

CLASSIFY = "/v1/models/malaria/classify"


def too_many_pixels() -> bytes:
    header = b"IHDR" + (20_000).to_bytes(4) * 2 + cell()[24:29]
    return cell()[:12] + header + zlib.crc32(header).to_bytes(4) + cell()[33:]


def inflating_archive() -> bytes:
    with (
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("gallery.json", "w") as entry,
    ):
        for _ in range(700):
            entry.write(b" " * 1_000_000)
    return file.getvalue()


def main() -> None:
    with server() as running, httpx.Client(base_url=running.url, trust_env=False, timeout=60) as http:
        running.client.galleries.create("g")

        def announced(path: str, length: int) -> str:
            with socket.create_connection(("127.0.0.1", http.base_url.port)) as connection:
                connection.sendall(
                    f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()
                )
                return connection.recv(1000).split(b"\r\n")[0].decode()

        def posted(path: str, **content: object) -> str:
            answer = http.post(path, **content).json()
            return answer.get("results", [answer])[0]["error"]["code"]

        def option(route: str, name: str, text: str) -> str:
            return posted(f"/v1/galleries/g/{route}", files={"images": cell()}, data={name: text})

        archive = inflating_archive()
        trials: dict[str, Callable[[], str]] = {
            "a body": lambda: announced(CLASSIFY, MAX_REQUEST_BYTES + 1),
            "a JSON body": lambda: announced("/v1/galleries/g/query", MOST_BODY_BYTES + 1),
            "an image's pixels": lambda: posted(CLASSIFY, content=too_many_pixels()),
            "an image's bytes": lambda: posted(CLASSIFY, content=iter([bytes(MAX_IMAGE_BYTES // 400)] * 401)),
            "the count of images": lambda: posted(CLASSIFY, files=[("images", b"x")] * 1001),
            "an archive's size": lambda: announced("/v1/galleries", 10**15),
            "an archive that inflates": lambda: posted("/v1/galleries", content=archive),
            "a wide filter": lambda: option("search", "filter", json.dumps({"$or": [{"a": 1}] * 1_000_000})),
            "a deep filter": lambda: option("search", "filter", '{"$and":[' * 100_000),
            "metadata": lambda: option("items", "metadata", json.dumps({"a": [0] * 5_000_000})),
            "a stalled upload": lambda: announced(CLASSIFY, 100),
        }
        for name, trial in trials.items():
            began = time.perf_counter()
            print(f"{name}: {trial()}, in {time.perf_counter() - began:.2f} s, peak {running.peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
