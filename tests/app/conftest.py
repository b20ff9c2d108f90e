from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from curvelens.app.client import Client
from tests.processes import answers, free_port, running, wait_until


@pytest.fixture(scope="module")
def site(chromium, tmp_path_factory):
    port, ui_port, home = free_port(), free_port(), tmp_path_factory.mktemp("up")
    options = ("--port", port, "--ui-port", ui_port, "--no-browser", "--home", home)
    with running("up", *options, port=port) as server, sync_playwright() as playwright:
        server.page_url, server.home = f"http://127.0.0.1:{ui_port}", home
        server.browser = playwright.chromium.launch(
            executable_path=chromium, args=["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
        )
        wait_until(lambda: answers(f"{server.page_url}/_stcore/health"))
        yield server
    assert not answers(server.page_url)
    assert not answers(f"{server.url}/v2/health/live")


@contextmanager
def _visit(site):
    page, requests = site.browser.new_page(base_url=site.page_url, viewport={"width": 1440, "height": 1200}), []
    page.on("request", lambda request: requests.append(request.url))
    yield page
    expect(page.get_by_test_id("stException")).to_have_count(0)
    page.close()
    assert [url for url in requests if not url.startswith((site.page_url, "data:", "blob:"))] == []


@pytest.fixture
def page(site, api):
    with _visit(site) as page:
        yield page


@pytest.fixture
def other_page(site, api):
    """A second browser, with a session of its own."""
    with _visit(site) as page:
        yield page


@pytest.fixture
def api(site):
    """A client of the site's server. The store is emptied afterwards, so that no test depends on another."""
    with Client(site.url) as client:
        yield client
        for gallery in client.galleries.all().galleries:
            client.galleries.delete(gallery.name)
        for slide in client.slides.find().slides:
            client.slides.delete(slide.id)
        for lab in client.labs.all():
            client.labs.remove(lab.name)
