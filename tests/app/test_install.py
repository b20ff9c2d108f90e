"""The package as a user gets it: outside the checkout, with its base dependencies alone."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pictures import cell, write_slide

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """A repository of the working tree's files, and an empty environment."""
    folder = tmp_path_factory.mktemp("outside")
    for name in ("models", "serving", "training", "app"):
        shutil.copytree(ROOT / name, folder / "repository" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder / "repository")
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for step in (("init", "-q"), ("add", "."), (*author, "commit", "-qm", "All")):
        run("git", *step, cwd=folder / "repository")
    run(sys.executable, "-m", "venv", "environment", cwd=folder)
    (folder / "cell.png").write_bytes(cell(infected=True))
    write_slide(folder / "slide", [1], infected=10)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_works_without_torch(outside, way):
    programs, package = outside / "environment" / "bin", f"git+{(outside / 'repository').as_uri()}"
    if way == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", "repository", cwd=outside)
        (package,) = outside.glob("dist/*.whl")
    wheels_only = ("--only-binary", ":all:", "--constraint", ROOT / "constraints.txt")
    run(programs / "pip", "uninstall", "--yes", "curvelens", cwd=outside)
    run(programs / "pip", "install", "--no-compile", *wheels_only, package, cwd=outside)

    assert "torch" not in run(programs / "pip", "list", cwd=outside)
    answer = json.loads(run(programs / "curvelens", "classify", "malaria", "cell.png", "--json", cwd=outside))
    assert answer["results"][0]["label"] == "parasitized"
    kept = run(programs / "curvelens", "diagnose", "slide", "--keep", "--report", way, "--home", "home", cwd=outside)
    assert "POSITIVE" in kept
    assert (outside / way / "slide.html").is_file()
