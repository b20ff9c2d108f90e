"""The manual's examples, run as they are written."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from curvelens.app.cli.main import app
from tests.people import crop, write_people
from tests.pictures import cell, field, write_slide

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    files = {"cell.png": cell(), "a.png": cell(), "b.png": cell(1), "a.jpg": crop(1).read(), "b.jpg": crop(1, 1).read()}
    for name, content in (files | {f"field{seed}.jpg": field(seed).read() for seed in (1, 2)}).items():
        (tmp_path / name).write_bytes(content)
    write_slide(tmp_path / "slide", [1], infected=3)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_python_examples_run(url, folder, capsys):
    for example in examples("docs/api.md", "python"):
        exec(example.replace("127.0.0.1:8000", url.removeprefix("http://")), {})
    assert re.fullmatch(r"\(1, 33\)\nuninfected\npositive .*\nvisitor 7 True\ndone\n", capsys.readouterr().out)


def test_the_curl_examples_run(url, folder):
    for line in "".join(examples("docs/api.md", "sh")).splitlines():
        command = line.replace("http://127.0.0.1:8000", url).replace("curl", "curl --fail --silent --noproxy '*'")
        assert b'"error":{' not in subprocess.run(command, shell=True, check=True, capture_output=True).stdout


def test_the_guides_commands_run(folder, backbone):
    write_slide(folder / "monday" / "first", [2])
    write_slide(folder / "negatives" / "first", range(10, 24))
    write_people(folder / "crops", range(1, 3), range(2))
    write_people(folder / "photos", range(2), range(2), "{who}/{shot}.jpg")
    write_people(folder / "new", [1], [3])
    (folder / "query.jpg").write_bytes(crop(1, 3).read())
    blocks = [
        *examples("docs/smears.md", "sh"),
        *examples("docs/galleries.md", "sh"),
        examples("docs/classes.md", "sh")[0],
    ]
    blocks += [block for block in examples("docs/deployment.md", "sh") if "backup" in block]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "CURVELENS_HOME": "home"}
    subprocess.run(["bash", "-ec", "".join(blocks)], env=environment, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for line in re.findall(r"(?:^|&& )curvelens ([^&\n]*)", "".join(examples(page, "sh")), re.MULTILINE):
        command, words = get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)
    for file, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
