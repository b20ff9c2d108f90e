"""From an empty page to taught classes, in Chromium, with real phone photos and a fake webcam."""

import shutil

from PIL import Image
from playwright.sync_api import expect

from curvelens.app.client import NONE_OF_THESE, Caption, ImageCaptions, LabelPaging
from tests.browsing import HOSTILE, answer, card, click, download, drop, fill, settle, shoot
from tests.people import crop, person_image
from tests.pictures import cell, saved
from tests.processes import curvelens


def sizes(api):
    return {each.label: each.size for each in api.labels.page("Shop", LabelPaging()).labels}


def name_class(page, label):
    fill(page, "Name a new class", label).press("Enter")
    expect(page.get_by_label("Name a new class")).to_have_value("")


def test_classes_are_taught_tried_corrected_and_checked(page, api, data, backbone, tmp_path):
    def photos(part, product):
        return sorted((data / "grocery" / part / product).iterdir())

    page.goto("/classes")
    page.get_by_label("Name of the new set of classes").fill("Shop")
    click(page, "Make the set of classes")
    for label in ("Banana", " banana", HOSTILE):
        name_class(page, label)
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
    # The fake webcam shows a clock, so what its class attracts would change from run to run.
    click(page, "Rename, merge or erase", card(page, HOSTILE))
    click(page, "Erase this class's images")
    answer(page, "Erase", HOSTILE, "with 1 item.")
    expect(card(page, HOSTILE)).to_have_count(0)

    for product in ("Leek", "Arla-Standard-Milk"):
        shutil.copytree(data / "grocery" / "enrol" / product, tmp_path / "shelf" / product)
    settle(page)
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "shelf")
    expect(card(page, "Leek")).to_contain_text("Right when left out: 100%")
    shoot(page, "teach")
    click(page, "Rename, merge or erase", card(page, "Arla-Standard-Milk"))
    fill(page, "A new name, or another class's", "Milk").press("Enter")
    expect(card(page, "Milk")).to_be_visible()

    click(page, "Try")
    trial = {"leek.jpg": photos("query", "Leek")[0].read_bytes(), "cell.png": cell()}
    drop(page, trial | {"juice.jpg": photos("query", "Bravo-Apple-Juice")[0].read_bytes()}, "One photo, or many")
    answers = page.locator("[class*='st-key-answer']")
    expect(answers.get_by_role("heading")).to_have_text(["Leek", "None of these", "Milk"])
    shoot(page, "try")
    assert "cell.png,," in download(page, "Download CSV")
    click(page, NONE_OF_THESE, answers.last)
    expect(answers.get_by_role("heading")).to_have_text(["Leek", "None of these", "None of these"])
    click(page, "Banana", answers.first.get_by_test_id("stButtonGroup"))
    expect(answers.first).to_contain_text("Enrolled as Banana.")

    click(page, "Check")
    expect(page.get_by_text("This photo of Banana looks more like Leek.")).to_be_visible()
    shoot(page, "check")
    click(page, "Move it to Leek")
    expect(page.get_by_text("Worth a second look")).to_have_count(0)
    assert sizes(api) == {"Banana": 5, "Leek": 6, "Milk": 5, NONE_OF_THESE: 1}


def test_photos_with_no_label_are_shown_labelled_and_erased(page, api, backbone, tmp_path):
    api.galleries.create("Shop", "fewshot")
    # On the People page, a name of this form would be read as the person 0002 on camera 1.
    for who, path in enumerate(("Leek/a.jpg", "0002_c1s1_000451_03.jpg", "b.jpg", "c.jpg")):
        (tmp_path / "shelf" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shelf" / path).write_bytes(crop(who).read())
    page.goto("/classes")
    expect(page.get_by_text("Or add a folder")).to_be_visible()
    settle(page)
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "shelf")
    loose = card(page, "In no class")
    expect(loose.locator("img")).to_have_count(3)
    shoot(page, "unlabelled")

    click(page, "Edit", loose)
    fill(page, "Label", "Leek").press("Enter")
    expect(card(page, "Leek").locator("img")).to_have_count(2)
    click(page, "Erase them all")
    answer(page, "Erase", "2 items with no label")
    expect(loose).to_have_count(0)
    assert (sizes(api), api.galleries.get("Shop").size) == ({"Leek": 2}, 2)


def test_a_folder_with_no_folders_is_one_class_and_unread_pages_are_named(page, api, backbone, tmp_path):
    api.galleries.create("Shop", "fewshot")
    stack = saved(person_image(0), "TIFF", save_all=True, append_images=[person_image(1)])
    (tmp_path / "Coat").mkdir()
    (tmp_path / "Coat" / "stack.tif").write_bytes(stack)
    (tmp_path / "Coat" / "prices.csv").write_text("article,price\ncoat,40\n")
    page.goto("/classes")
    expect(page.get_by_text("Or add a folder")).to_be_visible()
    settle(page)
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "Coat")
    expect(page.get_by_text("stack.tif: The file holds 2 pictures.")).to_be_visible()
    assert sizes(api) == {"Coat": 1}
    click(page, "Try")
    drop(page, {"tried.tif": stack}, "One photo, or many")
    expect(page.get_by_text("tried.tif: The file holds 2 pictures.")).to_be_visible()


def test_a_merged_class_is_taught_again_from_its_photos(page, api, backbone):
    api.galleries.create("Shop", "fewshot")
    for who, label in enumerate("AB"):
        api.items.add("Shop", [crop(who, 0), crop(who, 1)], ImageCaptions(label=label))
    page.goto("/classes")
    click(page, "Rename, merge or erase", card(page, "A"))
    fill(page, "A new name, or another class's", "B").press("Enter")
    answer(page, "Merge", "“A” (2 items) will be merged into “B” (2 items)")
    expect(card(page, "A")).to_have_count(0)

    name_class(page, "A")
    drop(page, {f"{shot}.jpg": crop(0, shot).read() for shot in range(2)}, within=card(page, "A"))
    expect(card(page, "A").locator("img")).to_have_count(2)
    assert sizes(api) == {"A": 2, "B": 2}


def test_a_card_says_where_its_photos_have_gone_and_offers_to_fetch_them(page, api, backbone):
    api.galleries.create("Shop", "fewshot")
    added = api.items.add("Shop", [crop(0, shot) for shot in range(3)], ImageCaptions(label="A"))
    for item, label in zip(added, ("B", None), strict=False):
        api.items.update("Shop", item.id, Caption(label=label))
    page.goto("/classes")
    drop(page, {f"{shot}.jpg": crop(0, shot).read() for shot in range(3)}, within=card(page, "A"))
    answer(page, "Move", "Under “B”: 1 photo.", "With no label: 1 photo.")
    expect(card(page, "A").locator("img")).to_have_count(3)
    assert sizes(api) == {"A": 3}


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
