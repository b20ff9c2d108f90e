"""From an empty page to taught classes, in Chromium, with real phone photos and a made-up webcam."""

import shutil

from PIL import Image
from playwright.sync_api import expect

from curvelens.app.client import NONE_OF_THESE, LabelPaging
from tests.browsing import HOSTILE, click, download, drop, settle, shoot
from tests.pictures import cell, saved
from tests.processes import curvelens


def card(page, label):
    return page.locator("[class*='st-key-card']").filter(has=page.get_by_role("heading", name=label, exact=True))


def test_classes_are_taught_tried_corrected_and_checked(page, api, data, backbone, tmp_path):
    def sizes():
        return {each.label: each.size for each in api.labels.page("Shop", LabelPaging()).labels}

    def photos(part, product):
        return sorted((data / "grocery" / part / product).iterdir())

    page.goto("/classes")
    page.get_by_label("Name of the new set of classes").fill("Shop")
    click(page, "Make the set of classes")
    for label in ("Banana", " banana", HOSTILE):
        page.get_by_label("Name a new class").fill(label)
        page.keyboard.press("Enter")
        expect(page.get_by_label("Name a new class")).to_have_value("")
        settle(page)
    expect(page.locator("[class*='st-key-card']")).to_have_count(2)
    bananas = {f"{path.stem}.heic": saved(Image.open(path), "HEIF") for path in photos("enrol", "Banana")}
    drop(page, bananas, within=card(page, "Banana"))
    expect(card(page, "Banana").locator("img")).to_have_count(5)

    settle(page)
    card(page, HOSTILE).get_by_text("Use the camera").click()
    page.wait_for_function("document.querySelector('video')?.readyState === 4")
    click(page, "Take Photo")
    expect(card(page, HOSTILE)).to_contain_text("Needs more photos.")
    click(page, "Close the camera")
    expect(page.get_by_test_id("stCameraInput")).to_have_count(0)
    expect(page.get_by_text("Added 1.")).to_have_count(0)
    for product in ("Leek", "Arla-Standard-Milk"):
        shutil.copytree(data / "grocery" / "enrol" / product, tmp_path / "shelf" / product)
    settle(page)
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "shelf")
    expect(card(page, "Leek")).to_contain_text("Right when left out: 100%")
    shoot(page, "teach")
    card(page, "Arla-Standard-Milk").get_by_text("Rename, merge or erase").click()
    page.get_by_label("A new name, or another class's").locator("visible=true").fill("Milk")
    page.keyboard.press("Enter")
    expect(card(page, "Milk")).to_be_visible()

    click(page, "Try")
    trial = {"leek.jpg": photos("query", "Leek")[0].read_bytes(), "cell.png": cell()}
    drop(page, trial | {"juice.jpg": photos("query", "Bravo-Apple-Juice")[0].read_bytes()}, "One photo, or many")
    answers = page.locator("[class*='st-key-answer']")
    expect(answers.get_by_role("heading")).to_have_text(["Leek", "None of these", "Milk"])
    shoot(page, "try")
    assert "cell.png,," in download(page, "Download CSV")
    answers.last.get_by_text(NONE_OF_THESE).click()
    expect(answers.get_by_role("heading")).to_have_text(["Leek", "None of these", "None of these"])
    answers.first.get_by_test_id("stButtonGroup").get_by_text("Banana").click()
    expect(answers.first).to_contain_text("Enrolled as Banana.")

    click(page, "Check")
    expect(page.get_by_text("This photo of Banana looks more like Leek.")).to_be_visible()
    shoot(page, "check")
    click(page, "Move it to Leek")
    expect(page.get_by_text("Worth a second look")).to_have_count(0)
    assert sizes() == {"Banana": 5, "Leek": 6, "Milk": 5, HOSTILE: 1, NONE_OF_THESE: 1}


def test_the_command_line_does_the_same_from_a_folder_per_class(data, backbone, tmp_path):
    home = ("--home", tmp_path / "home")
    for product in ("Leek", "Banana"):
        shutil.copytree(data / "grocery" / "enrol" / product, tmp_path / "shelf" / product)
    (tmp_path / "cell.png").write_bytes(cell())
    curvelens("gallery", "create", "shop", "--model", "fewshot", *home)
    curvelens("gallery", "add", "shop", tmp_path / "shelf", *home)
    table = curvelens("gallery", "classify", "shop", data / "grocery/query/Leek", tmp_path / "cell.png", "--csv", *home)
    assert [line.split(",")[1] for line in table.stdout.splitlines()] == ["label", *["Leek"] * 6, ""]
    assert curvelens("gallery", "review", "shop", "--csv", *home).stdout.splitlines()[1:] == [
        "Banana,5,1.0,",
        "Leek,5,1.0,",
    ]
