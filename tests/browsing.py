"""What a person does on a page."""

import os
from pathlib import Path

from playwright.sync_api import expect

expect.set_options(timeout=60_000)
HOSTILE = "![x](http:x.example) <img src=x> **bold** :red[x]"


def drop(page, files, label="", within=None):
    field = (within or page).get_by_test_id("stFileUploader").filter(has_text=label).locator("input[type=file]")
    field.wait_for(state="attached")
    settle(page)
    sent = [{"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in files.items()]
    field.set_input_files(sent)


def settle(page):
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def click(page, text):
    target = page.get_by_text(text, exact=True).locator("visible=true").first
    target.wait_for()
    settle(page)
    target.click()


def download(page, label):
    with page.expect_download() as started:
        click(page, label)
    return Path(started.value.path()).read_text("utf-8-sig")


def shoot(page, name):
    if folder := os.environ.get("CURVELENS_SCREENSHOTS"):
        settle(page)
        page.wait_for_timeout(1000)
        page.screenshot(path=f"{folder}/{name}.png")
