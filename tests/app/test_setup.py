"""The Makefile and its scripts, on a PATH where every Python, pip and uv is a stub that notes its calls."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
TOOLS = ("sh", "cat", "cp", "dirname", "make", "mkdir", "mktemp", "rm", "touch")

# It fails at a call that matches the pattern in FAIL, and is interrupted at one that matches INTERRUPT.
PYTHON = """#!/bin/sh
case "$*" in *ensurepip*) exit {misfit} ;; esac
echo "{name} $*" >>"$LOG"
case "$0 $*" in ${{FAIL:-}}) echo "a failure" >&2; exit 1 ;; ${{INTERRUPT:-}}) kill -TERM $PPID; exit 1 ;; esac
case "$*" in
"-m venv "*) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" && touch "$3/pyvenv.cfg" ;;
*"--target . uv") [ ! -e .python-version ] && mkdir bin && cp "$STUBS/uv" bin ;;
esac
"""
UV = """#!/bin/sh
echo "uv $*" >>"$LOG"
case "$*" in
*install*) [ -z "${OFFLINE:-}" ] || { echo "no route" >&2; exit 2; }; touch "$STUBS/fetched" ;;
*--managed-python*) [ -e "$STUBS/fetched" ] && echo "$STUBS/managed" ;;
*) echo "$STUBS/${FOUND:-python3.15}" ;;
esac
"""


class Machine:
    """One whose `python3` is 3.15, with a checkout."""

    def __init__(self, folder):
        self.path, self.stubs, self.checkout = (folder / name for name in ("path", "stubs", "checkout"))
        self._log = folder / "log"
        for each in (self.path, self.stubs, self.checkout):
            each.mkdir()
        for tool in TOOLS:
            (self.path / tool).symlink_to(shutil.which(tool))
        for name in ("Makefile", ".python-version", "pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, self.checkout)
        shutil.copytree(ROOT / "scripts", self.checkout / "scripts")
        pythons = {"python3.15": 1, "python3.14": 0, "managed": 0}
        for name, text in {"uv": UV, **{n: PYTHON.format(name=n, misfit=m) for n, m in pythons.items()}}.items():
            (self.stubs / name).write_text(text)
            (self.stubs / name).chmod(0o755)
        self.has("python3.15", "python3")

    def has(self, stub, name=None):
        shutil.copy(self.stubs / stub, self.path / (name or stub))

    def run(self, *command, **variables):
        self._log.write_text("")
        environment = {"PATH": str(self.path), "LOG": str(self._log), "STUBS": str(self.stubs), **variables}
        return subprocess.run(command, cwd=self.checkout, env=environment, capture_output=True, text=True)

    def calls(self, words=""):
        return [call for call in self._log.read_text().splitlines() if words in call]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_a_python_that_is_there_is_used_and_no_install_compiles_or_is_silent(machine):
    machine.has("python3.14")
    machine.has("uv")
    assert machine.run("make", ".venv/dev.done").returncode == 0
    assert (machine.calls("-m venv"), machine.calls("uv ")) == (["python3.14 -m venv .venv"], [])
    assert machine.calls("pip install") == machine.calls("pip install --only-binary :all:") != []
    assert not machine.calls(" -q") + machine.calls("--quiet")
    assert (machine.run("scripts/make-venv", ".venv").returncode, machine.calls("-m venv")) == (0, [])


@pytest.mark.parametrize("way", ["its own uv", "pip", "venv alone"])
def test_otherwise_uv_fetches_one(machine, way):
    if way == "its own uv":
        machine.has("uv")
    done = machine.run("scripts/make-venv", ".venv", FAIL="*/python3 -m pip*" * (way == "venv alone"))
    assert (done.returncode, machine.calls()[-1]) == (0, "managed -m venv .venv")
    assert len(machine.calls("--only-binary :all: --target")) == (way != "its own uv")


def test_a_python_that_uv_knows_is_not_fetched_again(machine):
    machine.has("uv")
    machine.run("scripts/make-venv", ".venv", FOUND="managed")
    assert (machine.calls("install"), machine.calls()[-1]) == ([], "managed -m venv .venv")


@pytest.mark.parametrize("variables", [{"FAIL": "*pip install*"}, {"OFFLINE": "1"}, {"PYTHON": "python3"}])
def test_with_no_python_to_be_had_it_stops_with_one_line(machine, variables):
    done = machine.run("scripts/make-venv", ".venv", **variables)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert (done.returncode, "needs Python 3.14" in line, (machine.checkout / ".venv").exists()) == (1, True, False)
    assert machine.run("make", "run", **variables).returncode
    assert not machine.calls("--editable")


def test_an_environment_of_another_python_is_replaced_and_keeps_its_choice_of_a_gpu(machine):
    machine.run("python3", "-m", "venv", ".venv")
    machine.run("touch", ".venv/old", ".venv/gpu.chosen")
    machine.run("scripts/make-venv", ".venv", OFFLINE="1")
    assert (machine.checkout / ".venv" / "old").exists()
    machine.has("python3.14")
    assert machine.run("make", ".venv/base.done", FAIL="*download*").returncode
    assert {path.name for path in (machine.checkout / ".venv").iterdir()} == {"bin", "pyvenv.cfg", "gpu.chosen"}


@pytest.mark.parametrize("failing", ["*download*--group gpu", "*download*faiss-cpu", "*--dry-run*", ""])
def test_make_gpu_uninstalls_nothing_until_it_knows_that_it_can_install(machine, failing):
    machine.has("python3.14")
    done = machine.run("make", "gpu", FAIL=failing)
    chosen = (machine.checkout / ".venv" / "gpu.chosen").exists()
    assert (done.returncode == 0, chosen, bool(machine.calls("uninstall"))) == (not failing,) * 3
    assert machine.calls("download") == machine.calls("download --only-binary :all:")


@pytest.mark.parametrize(
    "variables", [{"FAIL": "*.txt --group gpu"}, {"FAIL": "*import faiss*"}, {"INTERRUPT": "*.txt --group gpu"}]
)
def test_if_that_fails_after_all_the_cpu_builds_come_back_from_the_disk(machine, variables):
    machine.has("python3.14")
    assert "put back" in machine.run("make", "gpu", **variables).stderr
    assert "install --no-index" in machine.calls()[-1]
    assert machine.calls()[-1].endswith("onnxruntime faiss-cpu")


def test_compose_mounts_the_released_volume_where_postgresql_looks_for_older_data():
    """The image refuses to start beside a PG_VERSION in /var/lib/postgresql, but only while PGDATA is its own."""
    postgres = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["postgres"]
    assert (postgres["volumes"], "PGDATA" in postgres["environment"]) == (["database:/var/lib/postgresql"], False)
