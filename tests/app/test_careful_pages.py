"""Double-clicks, stray clicks and edits from a second browser never make a page lose data. These run in Chromium."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from curvelens.app.client import Caption, GallerySettings, ImageCaptions, ItemPaging, SmearOptions
from curvelens.models.bundle.folder import Bundle, file_hash, write_manifest
from curvelens.models.bundle.manifest import Attributes
from tests.browsing import (
    answer,
    choose,
    click,
    control,
    double_click,
    drop,
    fill,
    question,
    settle,
    shoot,
    tiles,
)
from tests.people import crop
from tests.pictures import field
from tests.processes import wait_until

ERASE_GALLERY = "Erase this gallery and all its images"
RATE = "Searches for strangers that may match, %"
RENAME = "A new name, or another person's"


def names(api):
    return [gallery.name for gallery in api.galleries.all().galleries]


def labels(api, gallery="Yard"):
    return [item.label for item in api.items.page(gallery, ItemPaging()).items]


def enrol(api, *people, gallery="Yard", model="reid"):
    """Make a gallery with one crop for each of the labels given."""
    api.galleries.create(gallery, model)
    captions = ImageCaptions(captions=[Caption(label=label) for label in people])
    return api.items.add(gallery, map(crop, range(len(people))), captions)


def shows(page, label, value):
    """Wait until exactly one input has this label and value. During a redraw there may be two."""
    boxes = page.get_by_label(label, exact=True)
    wait_until(lambda: boxes.evaluate_all("boxes => boxes.map(box => box.value)") == [value])


def edit_person(page, label):
    page.goto("/people")
    click(page, "Browse")
    choose(page, "Person", label)
    click(page, "Rename, merge or erase")


@pytest.mark.parametrize(
    ("path", "noun", "model"), [("/people", "gallery", "reid"), ("/classes", "set of classes", "malaria")]
)
def test_double_clicks_erase_one_gallery_at_any_gap(page, api, path, noun, model):
    for name in "ABCD":
        enrol(api, "Al", "Al", "Bo", gallery=name, model=model)
    page.goto(path)
    # The last gap is too long for a double-click, so there the confirmation alone must hold.
    for name, gap, left in (("A", 0.05, "BCD"), ("B", 0.3, "CD"), ("C", 2, "D")):

        def redrawn(slow=gap > 0.1):
            if slow:
                expect(question(page)).to_have_count(0)
                settle(page)

        click(page, "Export or erase")
        double_click(page, control(page, f"Erase this {noun} and all its images"), gap=gap, counted=gap < 1)
        expect(question(page)).to_contain_text(f"“{name}” will be erased, with its 3 items and 2 labels.")
        expect(page.get_by_test_id("stPopoverBody")).to_be_hidden()
        shoot(page, f"erase {noun}")
        assert names(api) == [name, *left]
        double_click(page, control(page, "Erase", question(page)), redrawn, gap=gap, counted=gap < 1)
        expect(page.get_by_text(f"Erased the {noun} “{name}”.")).to_be_visible()
        expect(question(page)).to_have_count(0)
        assert names(api) == list(left)


def test_double_clicks_erase_one_field_and_one_slide(page, api):
    other, slide = (api.slides.create(map(field, seeds), SmearOptions(name="Ward 4")) for seeds in ([1], [1, 2, 3]))
    page.goto(f"/?slide={slide.id}")
    for place, gap in enumerate((0.05, 0.4)):
        double_click(page, control(page, "Erase this field"), gap=gap)
        erased = slide.results[place]
        expect(question(page)).to_contain_text(
            f"“{erased.name}”, will be erased from “Ward 4”, with {len(erased.cells)}"
        )
        shoot(page, "erase field")
        double_click(page, control(page, "Erase", question(page)), gap=gap)
        expect(question(page)).to_have_count(0)
        assert [each.id for each in api.slides.get(slide.id).results] == [
            each.id for each in slide.results[place + 1 :]
        ]
    double_click(page, control(page, "Erase this slide"), question(page).wait_for)
    double_click(page, control(page, "Erase", question(page)), page.get_by_text("Kept slides").wait_for)
    assert [each.id for each in api.slides.find().slides] == [other.id]


@pytest.mark.parametrize(("gap", "counted", "lands"), [(0.45, False, False), (0.9, True, False), (0.9, False, True)])
def test_a_second_click_does_not_land_on_what_has_come_under_the_pointer(page, api, gap, counted, lands):
    enrol(api, "Al", "Bo")
    page.goto("/people")
    click(page, "Export or erase")
    click(page, ERASE_GALLERY)

    def cover_the_page():
        expect(question(page)).to_have_count(0)
        page.evaluate("""() => {
          const button = document.createElement('button');
          button.style = 'position: fixed; inset: 0; width: 100%; z-index: 2147483647';
          window.seen = [];
          for (const type of ['pointerdown', 'click']) button.addEventListener(type, () => seen.push(type));
          document.body.append(button);
        }""")

    double_click(page, control(page, "Cancel", question(page)), cover_the_page, gap=gap, counted=counted)
    assert ("click" in page.evaluate("seen")) == lands
    assert gap > 0.5 or page.evaluate("seen") == []


def test_a_double_click_decides_a_cell_once_and_still_steps_a_number_twice(page, api):
    slide = api.slides.create([field(1, 8)], SmearOptions(haematocrit=40))
    page.goto(f"/?slide={slide.id}")
    double_click(page, control(page, "Infected"), lambda: control(page, "7 not yet reviewed"))
    click(page, "Name, patient and blood count")
    double_click(page, page.get_by_test_id("stNumberInputStepUp").locator("visible=true").last)
    click(page, "Save")
    wait_until(lambda: api.slides.get(slide.id).details.haematocrit != 40)
    saved = api.slides.get(slide.id)
    assert (saved.details.haematocrit, saved.cells_to_review) == (42, 7)


def test_the_question_outlasts_stray_clicks_and_spares_a_namesake(page, api):
    enrol(api, "Al")
    page.goto("/people")
    click(page, "Export or erase")
    click(page, ERASE_GALLERY)
    expect(question(page)).to_contain_text("1 item")
    page.mouse.click(20, 1100)
    page.keyboard.press("Escape")
    api.galleries.delete("Yard")
    enrol(api, "Bo")
    answer(page, "Erase")
    expect(page.get_by_text("another has taken its name")).to_be_visible()
    assert labels(api) == ["Bo"]


def test_a_person_who_has_grown_meanwhile_is_asked_about_again(page, api):
    enrol(api, "Al", "Bo")
    edit_person(page, "Al")
    click(page, "Erase this person's images")
    expect(question(page)).to_contain_text("with 1 item.")
    api.items.add("Yard", [crop(5)], ImageCaptions(label="Al"))
    click(page, "Erase", question(page))
    expect(question(page)).to_contain_text("This changed while you were reading")
    shoot(page, "asked again")
    assert labels(api) == ["Al", "Bo", "Al"]
    answer(page, "Erase", "with 2 items.")
    assert labels(api) == ["Bo"]


def test_a_rename_needs_its_button_and_a_merge_needs_a_yes(page, api):
    enrol(api, "Al", "Al", "Bo")
    edit_person(page, "Al")
    fill(page, RENAME, "Bo")
    click(page, "Erase this person's images")
    answer(page, "Cancel", "The person “Al”")
    assert labels(api) == ["Al", "Al", "Bo"]

    for button, then in (("Cancel", ["Al", "Al", "Bo"]), ("Merge", ["Bo"] * 3)):
        click(page, "Rename, merge or erase")
        fill(page, RENAME, "bo").press("Enter")
        expect(question(page)).to_contain_text("“Al” (2 items) will be merged into “Bo” (1 item)")
        page.keyboard.press("Enter")  # A repeated key press must not answer the dialog.
        shoot(page, "merge")
        answer(page, button)
        assert labels(api) == then


def test_an_item_is_not_relabelled_by_leaving_its_box_and_is_erased_alone(page, api):
    first, *_ = enrol(api, "Al", "Bo", "Bo")
    page.goto("/people")
    click(page, "Browse")
    click(page, "Edit")
    fill(page, "Label", "Bo")
    shoot(page, "edit")
    click(page, "Erase this image")
    answer(page, "Cancel", first.id, "That leaves 0 items under “Al”.")
    assert labels(api) == ["Al", "Bo", "Bo"]

    click(page, "Edit")
    fill(page, "Label", "Bo").press("Enter")
    answer(page, "Merge", "“Al” (1 item) will be merged into “Bo” (2 items)")
    click(page, "Edit")
    double_click(page, control(page, "Erase this image"), question(page).wait_for)
    double_click(page, control(page, "Erase", question(page)), lambda: expect(tiles(page)).to_have_count(2))
    assert first.id not in [item.id for item in api.items.page("Yard").items]
    assert labels(api) == ["Bo", "Bo"]


def test_trying_classes_writes_nothing_without_a_button(page, api):
    enrol(api, "Al", "Bo", model="malaria")
    page.goto("/classes")
    click(page, "Try")
    drop(page, {"new.jpg": crop(9).read()}, "One photo, or many")
    fill(page, "Another class", "Cy").press("Enter")
    page.get_by_role("slider").press("ArrowRight")
    shoot(page, "try forms")
    assert api.galleries.get("Yard").settings.strictness == 0.5
    click(page, "Save")
    wait_until(lambda: api.galleries.get("Yard").settings.strictness == 0.55)
    assert labels(api) == ["Al", "Bo"]
    click(page, "Enrol")
    expect(page.get_by_text("Enrolled as Cy.")).to_be_visible()


@pytest.mark.parametrize("redrawn", [False, True])
def test_a_blood_count_saved_in_one_browser_keeps_a_name_corrected_in_another(page, other_page, api, redrawn):
    slide = api.slides.create([field(1)], SmearOptions(patient="Jon"))
    for each in (page, other_page):
        each.goto(f"/?slide={slide.id}")
        control(each, "Name, patient and blood count")
    click(page, "Name, patient and blood count")
    fill(page, "Patient", "John").press("Enter")
    expect(page.get_by_role("heading", level=2)).to_contain_text("John")
    if redrawn:
        click(other_page, "Every cell enlarged")
        expect(other_page.get_by_role("heading", level=2)).to_contain_text("John")

    click(other_page, "Name, patient and blood count")
    for haematocrit in (40, 41):
        fill(other_page, "Or haematocrit, %", str(haematocrit))
        click(other_page, "Save")
        wait_until(lambda wanted=haematocrit: api.slides.get(slide.id).details.haematocrit == wanted)
        shows(other_page, "Patient", "John")
        assert api.slides.get(slide.id).details.patient == "John"


def test_the_threshold_form_sends_only_what_was_changed(page, api):
    enrol(api, "Al")
    page.goto("/people")
    click(page, "Threshold")
    fill(page, RATE, "7")
    api.galleries.configure("Yard", GallerySettings(threshold=0.123456))
    click(page, "Save")
    shows(page, "Or a fixed score", "0.1235")
    shows(page, RATE, "7")
    api.galleries.configure("Yard", GallerySettings(false_match_rate=0.02))
    fill(page, "Or a fixed score", "0.5").press("Enter")
    shows(page, RATE, "2")
    settings = api.galleries.get("Yard").settings
    assert (settings.false_match_rate, settings.threshold) == (0.02, 0.5)


def test_a_lab_is_replaced_and_removed_only_after_a_yes(page, api):
    clean = api.slides.create(map(field, range(10, 24)), SmearOptions(name="clean"))
    assert api.slides.create([field(1, 8)], SmearOptions(name="sick")).verdict == "positive"
    lab, other = (api.labs.fit(name, [clean.id]) for name in ("Clinic", "Ward"))
    page.goto("/labs")
    fill(page, "Lab", "Clinic")
    page.get_by_test_id("stMultiSelect").locator("input").click()
    for name in ("clean", "sick"):
        page.get_by_role("option", name=re.compile(name)).click()
    page.keyboard.press("Escape")
    for button in ("Cancel", "Replace"):
        click(page, "Fit the lab")
        expect(question(page)).to_contain_text(f"“Clinic” has a false-alarm rate of {lab.false_alarm_rate:.2%}")
        shoot(page, "replace lab")
        assert api.labs.all() == [lab, other]
        answer(page, button, "The verdict is positive for “sick”.")
    assert api.labs.all()[0].slides == 2

    double_click(page, control(page, "Remove"), question(page).wait_for)
    expect(question(page)).to_contain_text("“Clinic”")
    double_click(page, control(page, "Remove", question(page)), page.get_by_text("Removed the lab").wait_for)
    assert api.labs.all() == [other]


def write_model_with_attributes(folder):
    """A released tiny model, given an attribute graph that maps classes onto the model's reference embeddings."""
    shutil.copytree(Path(__file__).parents[1] / "releases" / "0.3.0" / "tiny", folder)
    places = np.load(folder / "encoder.reference.npz")["float.embedding"].astype(np.float32)
    graph = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18]>
        attributes (float[n, 2] attributes) => (float[n, {places.shape[1]}] embedding) {{
            embedding = MatMul(attributes, places)
        }}""")
    graph.graph.initializer.append(onnx.numpy_helper.from_array(places, "places"))
    onnx.save(graph, path := folder / "attributes.onnx")
    manifest = Bundle.open(folder).manifest
    attributes = Attributes(graph=path.name, names=("red", "round"), seen=(), seen_bias=0, photo_bias=0)
    files = manifest.files | {path.name: file_hash(path)}
    write_manifest(folder, manifest.model_copy(update={"attributes": attributes, "files": files}))


def test_a_class_is_described_again_only_after_a_yes(page, api, site):
    write_model_with_attributes(site.home / "models" / "described")
    api.galleries.create("Yard", "described")
    page.goto("/classes")
    drop(page, {"fruit.csv": b"class,red,round\nApple,1,0\nLime,0,1\n"}, "Or a CSV")
    expect(page.get_by_text("Added 2.")).to_be_visible()
    before = api.items.page("Yard").items
    drop(page, {"fruit.csv": b"class,red,round\nApple,0,1\n"}, "Or a CSV")
    expect(question(page)).to_contain_text("replaces 1 description in “Yard”: “Apple”.")
    assert api.items.page("Yard").items == before
    answer(page, "Replace")
    assert labels(api) == ["Lime", "Apple"]
