"""What a person does on a page."""

import os
import time
from pathlib import Path

from playwright.sync_api import expect

expect.set_options(timeout=60_000)
HOSTILE = "![x](http:x.example) <img src=x> **bold** :red[x]"


def drop(page, files, label="", within=None):
    field = (within or page).get_by_test_id("stFileUploader").filter(has_text=label).locator("input[type=file]")
    field.first.wait_for(state="attached")
    settle(page)
    sent = [{"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in files.items()]
    field.set_input_files(sent)


def settle(page):
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def control(page, text, within=None):
    """The first visible thing that says `text`, once the page is at rest."""
    target = (within or page).get_by_text(text, exact=True).locator("visible=true").first
    target.wait_for()
    settle(page)
    return target


def click(page, text, within=None):
    target = control(page, text, within)
    page.mouse.move(0, 0)  # Two clicks on one spot would be a double-click on a fast machine, and not on a slow one.
    target.click()


def fill(page, label, text):
    box = page.get_by_label(label, exact=True).locator("visible=true")
    box.first.wait_for()
    settle(page)
    box.fill(text)
    return box


def question(page):
    """The dialog that asks before an erasure or a merge."""
    return page.get_by_test_id("stDialog").get_by_role("dialog")


def answer(page, button, *said):
    for text in said:
        expect(question(page)).to_contain_text(text)
    click(page, button, question(page))
    expect(question(page)).to_have_count(0)


def double_click(page, target, between=lambda: None, *, gap=0.3, counted=True):
    """Clicks twice on one spot, whatever is there by the second time.

    The events say that they are `gap` seconds apart, however long `between` takes, so the machine's speed has no say.
    With `counted`, they also say that the system took them for a double-click.
    """
    page.locator("html[data-double-clicks]").wait_for(state="attached")
    page.mouse.move(0, 0)
    target.hover()
    box, session, start = target.bounding_box(), page.context.new_cdp_session(page), time.time()
    spot = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2, "button": "left"}

    def press(when, count):
        for kind in ("mousePressed", "mouseReleased"):
            session.send("Input.dispatchMouseEvent", spot | {"type": kind, "clickCount": count, "timestamp": when})

    press(start, 1)
    between()
    press(start + gap, 1 + counted)
    session.detach()


def choose(page, label, option):
    settle(page)
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def card(page, label):
    return page.locator("[class*='st-key-card']").filter(has=page.get_by_role("heading", name=label, exact=True))


def tiles(page):
    return page.locator("[class*='st-key-item']:has(> div img)")


def download(page, label):
    with page.expect_download() as started:
        click(page, label)
    return Path(started.value.path()).read_text("utf-8-sig")


def shoot(page, name):
    if folder := os.environ.get("CURVELENS_SCREENSHOTS"):
        settle(page)
        page.wait_for_function("[...document.images].every(image => image.complete)")
        page.screenshot(path=f"{folder}/{name}.png", animations="disabled")
