"""The registry of pages, and the private parts of Streamlit that the pages rely on for want of a public way."""

import re
from pathlib import Path

import streamlit
from streamlit import net_util
from streamlit.testing.v1 import AppTest
from streamlit.web.server.server_util import is_url_from_allowed_origins

from curvelens.app import ui
from curvelens.app.ui import registry
from curvelens.app.ui.registry import PAGES

SOURCE = "\n".join(
    path.read_text("utf-8") for path in Path(ui.__file__).parent.rglob("*") if path.suffix in (".py", ".js")
)


def test_the_released_addresses_are_registered_once():
    paths = [page.url_path for page in PAGES]
    assert {None, "cells", "labs", "people", "classes", "models"} <= set(paths)
    assert len(set(paths)) == len({page.title for page in PAGES}) == len(PAGES)


def test_every_private_import_has_a_test_here():
    imported = set(re.findall(r"^ *(?:from|import) (streamlit\S*) (?:import|as) (.*)", SOURCE, re.MULTILINE))
    assert {each for each in imported if each[0] != "streamlit.typing"} == {
        ("streamlit", "st"),
        ("streamlit", "net_util"),
        ("streamlit.runtime.scriptrunner", "get_script_run_ctx"),
    }


def test_the_origin_check_finds_addresses_through_the_functions_that_are_replaced(monkeypatch):
    asked = []
    monkeypatch.setattr("socket.socket", None)  # Should Streamlit find another way, it still reaches nothing.
    monkeypatch.setattr("socket.getaddrinfo", None)
    for name in ("get_internal_ip", "get_external_ip"):
        monkeypatch.setattr(net_util, name, lambda name=name: asked.append(name))
    assert not is_url_from_allowed_origins("http://site.example")
    assert sorted(asked) == ["get_external_ip", "get_internal_ip"]


def test_a_dropped_file_is_handed_over_once_and_leaves_streamlits_memory():
    def page():
        import streamlit as st
        from streamlit.runtime.scriptrunner import get_script_run_ctx

        from curvelens.app.ui.widgets.uploads import drop_zone

        def record(images):
            held = sum(map(len, get_script_run_ctx().uploaded_file_mgr.file_storage.values()))
            st.session_state.setdefault("drops", []).append(([image.read() for image in images], held))

        drop_zone("Drop", "zone", record)

    app = AppTest.from_function(page, default_timeout=60).run()
    app.file_uploader[0].upload("a.png", b"pixels").run().run()
    assert app.session_state["drops"] == [([b"pixels"], 0)]


def test_the_elements_that_styles_and_scripts_select_exist_in_streamlits_front_end():
    scripts = "".join(path.read_text("utf-8") for path in Path(streamlit.__file__).parent.glob("static/**/*.js"))
    selected = set(re.findall(r"\bst[A-Z]\w+|\bst-key-", SOURCE))
    assert "stPopoverBody" in selected
    assert [name for name in selected if not re.search(rf"[\"'`]{name}[\"'`$ ]", scripts)] == []


def test_a_new_page_needs_one_folder_and_one_line_of_the_registry(tmp_path, monkeypatch):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy" / "page.py").write_text("import streamlit as st\ndef page(): st.header('A toy')")
    monkeypatch.setattr(ui, "__path__", [*ui.__path__, str(tmp_path)])
    monkeypatch.setattr(registry, "PAGES", (registry.PageEntry("Toy", None, "toy.page"),))
    app = AppTest.from_file(str(Path(ui.__file__).with_name("main.py")), default_timeout=60)
    app.session_state["key accepted"] = True
    assert not app.run().exception
    assert [header.value for header in app.header] == ["A toy"]
