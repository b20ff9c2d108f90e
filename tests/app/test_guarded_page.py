"""Signing in to the pages with a key, and checking that neither server connects to an outside address."""

import os

import httpx
from playwright.sync_api import expect, sync_playwright

from tests.browsing import click, download, shoot
from tests.processes import answers, free_port, running, wait_until

WATCH = """
import sys

def watch(event, of):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        address = of[1] if event in ("socket.connect", "socket.sendto") else of
        with open({record!r}, "a") as record:
            print(address[0], file=record)
        if address[0] not in ("127.0.0.1", "localhost"):
            raise OSError("not from this test")

sys.addaudithook(watch)
"""


def test_the_page_asks_for_the_key_and_nothing_connects_outward(chromium, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(WATCH.format(record=str(tmp_path / "addresses")))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CURVELENS_API_KEY", "open-sesame")
    port, ui_port = free_port(), free_port()
    options = ("--port", port, "--ui-port", ui_port, "--no-browser", "--home", tmp_path / "home")
    site = f"http://127.0.0.1:{ui_port}"
    with running("up", *options, port=port), sync_playwright() as playwright:
        wait_until(lambda: answers(f"{site}/_stcore/health"))
        page = playwright.chromium.launch(executable_path=chromium).new_page(base_url=site)
        page.goto("/")
        for key, then in (("wrong", "not one of this server's keys"), ("open-sesame", "Try a synthetic example")):
            expect(page.get_by_text("Try a synthetic example")).to_have_count(0)
            page.get_by_label("Key", exact=True).fill(key)
            shoot(page, "key")
            click(page, "Sign in")
            expect(page.get_by_text(then)).to_be_visible()
        click(page, "Try a synthetic example")
        assert "Synthetic example" in download(page, "Printable report")
        upgrade = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "a" * 22 + "==",
        }
        foreign = httpx.get(
            f"{site}/_stcore/stream", headers=upgrade | {"Origin": "http://site.example"}, trust_env=False
        )
        assert foreign.status_code == 403
        its_own = upgrade | {"Host": "lab.example", "Origin": "http://lab.example"}
        with httpx.stream("GET", f"{site}/_stcore/stream", headers=its_own, trust_env=False) as named:
            assert named.status_code == 101
    assert set((tmp_path / "addresses").read_text().split()) <= {"127.0.0.1", "localhost"}
