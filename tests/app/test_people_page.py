"""From an empty page to a person found, in Chromium."""

import re

from PIL import Image
from playwright.sync_api import expect

from curvelens.app.client import ImageCaptions, ItemPaging
from tests.browsing import HOSTILE, answer, click, download, drop, fill, settle, shoot, tiles
from tests.people import crop, person_image, write_people
from tests.pictures import saved


def test_a_folder_is_loaded_and_a_person_is_cropped_out_of_a_photo_and_found(page, api, tmp_path):
    folder = write_people(
        tmp_path / "hall", range(1, 13), range(3), "person {who}/cam{camera}_2027010{camera}_120000.jpg"
    )
    (folder / "person 1" / "broken.jpg").write_text("No image.")
    page.goto("/people")
    fill(page, "Name of the new gallery", "Hall")
    click(page, "Make the gallery")
    expect(page.get_by_text("A folder of crops")).to_be_visible()
    settle(page)
    page.locator("input[webkitdirectory]").set_input_files(folder)
    expect(page.get_by_text("Added 36. Could not be used: 1.")).to_be_visible()
    shoot(page, "load")

    click(page, "Search")
    scene = Image.new("RGB", (640, 256), (130, 130, 130))
    for left, who in ((64, 40), (320, 7)):
        scene.paste(person_image(who, 9), (left, 64))
    drop(page, {"scene.png": saved(scene)}, "A photo of the person")
    expect(page.get_by_text("Not in this gallery.")).to_be_visible()
    settle(page)
    photo = page.get_by_alt_text("The photo to search with").bounding_box()
    for act, across, down in ((page.mouse.down, 0.5, 0.25), (page.mouse.up, 0.6, 0.75)):
        page.mouse.move(photo["x"] + across * photo["width"], photo["y"] + down * photo["height"])
        act()
    expect(page.get_by_text("Matches person 7.")).to_be_visible()
    expect(page.get_by_test_id("stVegaLiteChart")).to_be_visible()
    shoot(page, "search")

    page.get_by_test_id("stMultiSelect").locator("input").click()
    page.get_by_role("option", name="2", exact=True).click()
    page.keyboard.press("Escape")
    expect(tiles(page).filter(has_text="camera 2")).to_have_count(12)
    assert "scene.png,1," in download(page, "Download CSV")
    click(page, "Threshold")
    expect(page.get_by_text("fitted to 12 of the gallery's labels")).to_be_visible()
    shoot(page, "threshold")


def test_a_search_says_that_pages_were_not_read(page, api):
    api.galleries.create("Yard")
    api.items.add("Yard", [crop(0)])
    page.goto("/people")
    stack = saved(person_image(0), "TIFF", save_all=True, append_images=[person_image(1)])
    drop(page, {"stack.tif": stack}, "A photo of the person")
    expect(tiles(page)).to_have_count(1)
    settle(page)
    expect(page.get_by_text("Page 2 was not read")).to_have_text(re.compile(r"^stack\.tif: The file holds 2 pictures"))


def test_labels_are_corrected_and_a_person_is_erased(page, api):
    api.galleries.create("Yard")
    for who, label in enumerate((HOSTILE, "Bo")):
        api.items.add("Yard", [crop(who, shot) for shot in range(2)], ImageCaptions(label=label))
    page.goto("/people?gallery=Yard")
    click(page, "Browse")
    expect(tiles(page).first).to_contain_text(HOSTILE)
    click(page, "On the disc")
    expect(page.get_by_test_id("stVegaLiteChart")).to_be_visible()
    shoot(page, "browse")
    click(page, "Edit")
    fill(page, "Label", "bo").press("Enter")
    expect(tiles(page).filter(has_text="Bo").filter(has_not_text="bold")).to_have_count(3)

    page.get_by_role("combobox", name="Person").click()
    page.get_by_role("option", name="Bo", exact=True).click()
    click(page, "Rename, merge or erase")
    click(page, "Erase this person's images")
    answer(page, "Erase", "The person “Bo” will be erased from “Yard”, with 3 items.")
    expect(page.get_by_text("Erased “Bo”, with 3 items.")).to_be_visible()
    assert [item.label for item in api.items.page("Yard", ItemPaging()).items] == [HOSTILE]
