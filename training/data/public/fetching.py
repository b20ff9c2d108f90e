"""Downloads a public data set. Downloads resume by HTTP range requests, and the folder appears atomically."""

import hashlib
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import httpx

from curvelens.models.errors import DownloadError
from curvelens.models.progress import ProgressCallback
from curvelens.training.data.public.catalogue import Download, PublicSet

_ATTEMPTS = 4


def fetch(public: PublicSet, folder: Path, mirror: str | None, report: ProgressCallback) -> None:
    """Download and unpack a set. `mirror` is a URL or a folder that holds the publisher's files."""
    (downloads := folder.with_name(f".{folder.name}.downloads")).mkdir(parents=True, exist_ok=True)
    files = [_verified_file(each, downloads, mirror, report) for each in public.downloads]
    with tempfile.TemporaryDirectory(dir=downloads) as scratch:
        (unpacked := Path(scratch, "unpacked")).mkdir()
        try:
            for file in files:
                report(f"Unpacking {file.name}", 0, 1)
                _unpack(file, unpacked)
            public.arrange(unpacked, Path(scratch, "set"))
        except (FileNotFoundError, EOFError, ValueError, tarfile.TarError, zipfile.BadZipFile) as error:
            for file in files:
                (downloads / file.name).unlink(missing_ok=True)
            by_hand = "Download it in a browser, and name its folder with --mirror."
            raise DownloadError(f"{files[0].name} is not as it was published ({error}). {by_hand}") from error
        Path(scratch, "set").rename(folder)
    shutil.rmtree(downloads)


def _verified_file(download: Download, downloads: Path, mirror: str | None, report: ProgressCallback) -> Path:
    if mirror and Path(mirror).is_dir():
        file = Path(mirror, download.name)
    elif not (file := downloads / download.name).exists():
        _download(f"{mirror.rstrip('/')}/{download.name}" if mirror else download.url, file, report)
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if download.md5 not in (None, digest):
        (downloads / download.name).unlink(missing_ok=True)
        raise DownloadError(f"{download.name} does not match its publisher's checksum. Get it again.")
    return file


def _download(url: str, file: Path, report: ProgressCallback) -> None:
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            return _resume_download(url, file, report)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if not attempts_left or isinstance(error, httpx.HTTPStatusError):
                cause = f"status {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
                raise DownloadError(f"{url} failed ({cause}). Run the command again to go on from here.") from error
    return None


def _resume_download(url: str, file: Path, report: ProgressCallback) -> None:
    part, version = file.with_name(f"{file.name}.part"), file.with_name(f"{file.name}.version")
    headers = {"Accept-Encoding": "identity"}
    if part.exists() and (size := part.stat().st_size):
        headers["Range"] = f"bytes={size - 1}-"  # From the last byte, since a range past the end is an error.
        if version.exists() and (seen := version.read_text()):
            headers["If-Range"] = seen  # If the file has changed since, the server sends all of it.
    with (
        httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as response,
        part.open("ab") as out,
    ):
        response.raise_for_status()
        out.truncate(done := size - 1 if response.status_code == httpx.codes.PARTIAL_CONTENT else 0)
        version.write_text(response.headers.get("ETag") or response.headers.get("Last-Modified", ""))
        total = done + int(response.headers.get("Content-Length", 0))
        for chunk in response.iter_raw():
            done += out.write(chunk)
            report(f"{file.name}, MB", done // 10**6, max(done, total) // 10**6)
    part.replace(file)


def _unpack(file: Path, folder: Path) -> None:
    if file.name.endswith((".tar.gz", ".tgz")):
        with tarfile.open(file) as archive:
            archive.extractall(folder, filter="data")
    elif file.suffix == ".zip":
        with zipfile.ZipFile(file) as zipped:
            zipped.extractall(folder)
    else:
        shutil.copy(file, folder)
