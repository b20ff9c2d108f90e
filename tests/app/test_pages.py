"""The pages in Chromium, behind `curvelens up`."""

import os
import re
import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from curvelens.app.client import SmearOptions
from tests.browsing import HOSTILE, answer, click, control, download, drop, settle, shoot
from tests.pictures import cell, cell_image, field, field_image, saved, source


def metric(page, name):
    return page.get_by_test_id("stMetric").filter(has_text=name).get_by_test_id("stMetricValue")


@pytest.mark.parametrize("path", ["/", "/cells"])
def test_dropped_cells_are_shown_with_the_doubtful_first(page, path):
    page.goto(path)
    expect(page.get_by_text("not a medical device")).to_have_count(1)
    drop(page, {"=1.png": cell(infected=True), "2.heic": saved(cell_image(), "HEIF"), f"{HOSTILE}.png": b"text"})
    tiles = page.locator(".cells figure")
    expect(tiles).to_have_count(3)
    expect(tiles.first).to_contain_text(HOSTILE)
    expect(tiles.filter(has_text="=1.png")).to_contain_text("parasitized")
    expect(tiles.filter(has_text="2.heic").locator("img")).to_have_js_property("naturalWidth", 96)
    assert "'=1.png,parasitized" in download(page, "Download CSV")


def test_a_slide_is_read_corrected_grown_printed_and_erased(page, api):
    page.goto("/")
    drop(page, {"first.jpg": field(1, 8).read(), f"{HOSTILE}.jpg": b"text"})
    expect(page.get_by_text("Positive.", exact=True)).to_be_visible()
    expect(page.get_by_test_id("stAlert").filter(has_text="Left out")).to_contain_text(HOSTILE)
    slide = api.slides.get(api.slides.find().slides[0].id)

    click(page, "Healthy")
    expect(metric(page, "Infected cells")).to_have_text(str(slide.cells_infected - 1))
    page.reload()
    expect(metric(page, "Infected cells")).to_have_text(str(slide.cells_infected - 1))
    click(page, "Gametocyte")
    expect(page.get_by_text("A person has confirmed 1 infected cell")).to_be_visible()

    drop(page, {"second.jpg": field(2).read()})
    expect(metric(page, "Red cells counted")).not_to_have_text(str(slide.cells_counted))
    click(page, "Name, patient and blood count")
    page.get_by_label("Patient", exact=True).fill(HOSTILE)
    page.get_by_label("Or haematocrit, %").fill("40")
    click(page, "Save")
    expect(metric(page, "Parasites per µL")).to_be_visible()
    expect(page.get_by_role("heading", level=2)).to_contain_text(HOSTILE)
    page.keyboard.press("Escape")
    assert "<td>Gametocyte</td>" in download(page, "Printable report")
    assert (api.slides.find().total, len(api.slides.get(slide.id).results)) == (1, 3)

    click(page, "Erase this slide")
    answer(page, "Erase", HOSTILE, "3 photos", "1 review decision")
    expect(page.get_by_text("Read a thin smear")).to_be_visible()
    assert api.slides.find().total == 0


def test_a_clean_slide_is_negative_after_one_click_on_its_sheet(page, api):
    slide = api.slides.create(map(field, range(10, 24)))
    page.goto(f"/?slide={slide.id}")
    expect(page.get_by_text("Review needed.")).to_be_visible()
    expect(page.locator("[class*='st-key-tile'] img")).to_have_count(len(slide.queue))
    shoot(page, "sheet")
    click(page, "None of these is a parasite")
    expect(page.get_by_test_id("stAlert").filter(has_text="None detected.")).to_contain_text("thick film")
    expect(metric(page, "Limit of detection")).to_contain_text("per µL")
    shoot(page, "negative")


def test_a_sheet_clears_only_the_cells_that_it_showed(page, api):
    slide = api.slides.create([field(1)])
    page.goto(f"/?slide={slide.id}")
    control(page, "None of these is a parasite")
    api.slides.add_fields(slide.id, [field(2, 20)])
    click(page, "None of these is a parasite")
    expect(page.get_by_text("Positive.", exact=True)).to_be_visible()
    decided = {(each.field, each.place) for each in api.slides.get(slide.id).counted_cells() if each.cell.decision}
    assert decided == set(slide.queue)


def test_a_stage_takes_one_click_and_the_species_is_recorded(page, api):
    slide = api.slides.create([field(1, 8)])
    page.goto(f"/?slide={slide.id}")
    click(page, "Schizont")
    control(page, "None of the rest is a parasite")
    assert api.slides.get(slide.id).cells_to_check()[0].cell.stage == "schizont"
    click(page, "Species")
    click(page, "P. vivax")
    click(page, "Record")
    expect(metric(page, "Species")).to_have_text("P. vivax")
    page.keyboard.press("Escape")
    shoot(page, "stages")


def test_overlapping_fields_are_folded_into_one_line(page, api):
    whole = field_image(1, 8)
    width, height = whole.size
    parts = [
        source(whole.crop((left * width // 4, 0, (left + 2) * width // 4, height)), f"{left}.jpg") for left in range(3)
    ]
    slide = api.slides.create(parts)
    page.goto(f"/?slide={slide.id}")
    expect(metric(page, "Red cells counted")).to_have_text(str(slide.cells_counted))
    click(page, "Fields that overlap another: 2. Each cell is counted once.")
    expect(page.get_by_test_id("stExpander")).to_contain_text("not counted again")
    expect(page.get_by_test_id("stAlert").filter(has_text="overlaps")).to_have_count(0)
    shoot(page, "overlaps")


def test_a_cell_whose_other_pages_were_not_read_says_so_and_comes_first(page):
    page.goto("/cells")
    stack = saved(cell_image(), "TIFF", save_all=True, append_images=[cell_image(1), cell_image(2)])
    drop(page, {"one.png": cell(), "stack.tif": stack})
    expect(page.locator(".cells figure").first).to_contain_text("Pages 2 to 3 were not read")
    shoot(page, "cells")


def test_the_example_is_one_click_away(page):
    page.goto("/")
    click(page, "Try a synthetic example")
    expect(page.get_by_text("nobody's blood")).to_be_visible()
    expect(page.get_by_text("Thin green ring")).to_be_visible()
    if target := os.environ.get("CURVELENS_SCREENSHOT"):
        page.wait_for_function("[...document.images].every(image => image.complete)")
        expect(page.get_by_text("No red cell").first).to_be_visible()
        settle(page)
        page.screenshot(path=target)
    click(page, "Every cell enlarged")
    expect(page.get_by_text("Showing").last).to_be_visible()


def test_a_lab_is_fitted_from_kept_slides(page, api):
    api.slides.create(map(field, range(10, 24)), SmearOptions(name="known negative"))
    sick = api.slides.create([field(1, 8)], SmearOptions(name="reviewed"))
    api.slides.decide_sheet(sick.id, [sick.address(sick.cells_to_check()[0])], "infected")
    page.goto("/labs")
    page.get_by_label("Lab", exact=True).fill("Clinic")
    page.get_by_test_id("stMultiSelect").locator("input").click()
    for name in ("known negative", "reviewed"):
        page.get_by_role("option", name=re.compile(name)).click()
    page.keyboard.press("Escape")
    click(page, "Fit the lab")
    expect(page.get_by_text("Of 1 confirmed parasite, the model alone flags")).to_be_visible()
    expect(page.get_by_text("so verdicts allow for")).to_be_visible()
    shoot(page, "lab")
    assert [lab.name for lab in api.labs.all()] == ["Clinic"]


def test_the_model_card_credits_its_data(page):
    page.goto("/models")
    expect(page.get_by_text("National Library of Medicine")).to_be_visible()


def test_a_slide_that_is_gone_is_a_plain_message(page):
    page.goto("/?slide=gone")
    expect(page.get_by_text("There is no slide")).to_be_visible()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_both_servers_listen_on_loopback_alone(site):
    ports = {f"{int(url.rpartition(':')[2]):04X}" for url in (site.url, site.page_url)}
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    listening = {row[1] for row in rows if row[3] == "0A" and row[1][-4:] in ports}
    assert listening == {f"0100007F:{port}" for port in ports}


@pytest.mark.parametrize(("host", "status"), [("localhost", 101), ("rebound.example", 403)])
def test_the_page_answers_only_under_its_own_names(site, host, status):
    address = f"{host}:{site.page_url.rpartition(':')[2]}"
    headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Host": address, "Origin": f"http://{address}"}
    headers |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "a" * 22 + "=="}
    with httpx.stream("GET", f"{site.page_url}/_stcore/stream", headers=headers, trust_env=False) as answer:
        assert answer.status_code == status
