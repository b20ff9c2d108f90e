"""A new task is one folder and one line of the registry."""

import json
import subprocess
import sys
from pathlib import Path

from curvelens.models.bundle.folder import Bundle
from tests.pictures import write_classes

WITH_THE_TOY = """
import sys
from curvelens.app.cli.main import app
from curvelens.training.tasks.registry import TASKS
TASKS["toy"] = "tests.training.toy_task"
app(sys.argv[1:], standalone_mode=False)
assert (sys.argv[1] == "evaluate") == ("torch" not in sys.modules)
"""


def test_a_registered_task_trains_exports_and_evaluates(tmp_path):
    def curvelens(*words):
        command = [sys.executable, "-c", WITH_THE_TOY, *map(str, words), "--home", tmp_path / "home"]
        return subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)

    cells = write_classes(tmp_path / "cells")
    curvelens("train", "toy", "--data", cells, "--out", tmp_path / "ours", "--set", "target=0.25")
    assert Bundle.open(tmp_path / "ours").manifest.recipe["target"] == 0.25
    assert (tmp_path / "ours.report.html").is_file()

    (run,) = tmp_path.glob("home/runs/toy-*")
    curvelens("export", run, "--out", tmp_path / "again")
    (metric,) = json.loads(curvelens("evaluate", tmp_path / "again", "--data", cells, "--json"))["figures"]
    assert metric["name"] == "mean output"
    assert abs(metric["value"] - 0.25) < 0.05


def test_the_help_and_the_list_of_experiments_need_no_torch():
    script = """
import sys
from curvelens.app.cli.main import app
for words in (["--help"], ["train", "--help"], ["experiment"]):
    app(words, standalone_mode=False)
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("False\n")
