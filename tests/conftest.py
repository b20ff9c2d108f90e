import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from curvelens.app.client import Client
from curvelens.models.bundle.backbones import Backbones
from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import DownloadError
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from tests.postgres import Postgres, find_programs
from tests.processes import free_port, running

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _no_settings_of_the_user(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in Settings.model_fields:
            patch.delenv(f"CURVELENS_{name.upper()}", raising=False)
        patch.setenv("CURVELENS_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("CURVELENS_DATA", ""))
    if not (folder / "nih_patients.csv").exists():
        lacking("CURVELENS_DATA does not name the folder of real images: see docs/development.md")
    return folder.resolve()


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or shutil.which("google-chrome") or lacking("Chromium is not installed")


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The external weights of `fewshot`, which from here on are in the hub's cache."""
    try:
        return Backbones(tmp_path_factory.mktemp("unused")).weights(Bundle.open(BUILT_IN / "fewshot").manifest.backbone)
    except DownloadError:
        lacking("The backbone of the fewshot model could not be downloaded")


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    port = free_port()
    with running("serve", "--port", port, "--home", tmp_path_factory.mktemp("served"), port=port) as server:
        yield server.url


@pytest.fixture(scope="session")
def client(url):
    with Client(url) as client:
        yield client


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        lacking("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder, Postgres(folder, "fsync=off") as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_store()


@pytest.fixture
def service(request, tmp_path):
    if "either_store" in request.fixturenames:
        request.getfixturevalue("either_store")
    with Service(Settings(home=tmp_path / "home")) as service:
        yield service


@pytest.fixture(params=["sqlite", "postgresql"])
def either_store(request, monkeypatch):
    """Whatever the test then opens or starts keeps its galleries and slides in this kind of database."""
    if request.param == "postgresql":
        monkeypatch.setenv("CURVELENS_DATABASE", request.getfixturevalue("postgres_url"))
    return request.param
