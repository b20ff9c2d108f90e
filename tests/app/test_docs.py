import re
from pathlib import Path

from tests.people import crop
from tests.pictures import cell, write_slide

ROOT = Path(__file__).parents[2]


def test_the_clients_example_runs(url, tmp_path, monkeypatch, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "cell.png").write_bytes(cell())
    write_slide(tmp_path / "slide", [1], infected=3)
    for shot, name in enumerate(("a.jpg", "b.jpg")):
        (tmp_path / name).write_bytes(crop(1, shot).read())
    monkeypatch.chdir(tmp_path)
    exec(example.replace("http://127.0.0.1:8000", url), {})
    assert re.fullmatch("uninfected\npositive .*\nvisitor 7 True\n", capsys.readouterr().out)
