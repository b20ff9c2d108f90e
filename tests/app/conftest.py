import pytest
from playwright.sync_api import expect, sync_playwright

from curvelens.app.client import Client
from tests.processes import answers, free_port, running, wait_until


@pytest.fixture(scope="module")
def site(chromium, tmp_path_factory):
    port, ui_port = free_port(), free_port()
    options = ("--port", port, "--ui-port", ui_port, "--no-browser", "--home", tmp_path_factory.mktemp("up"))
    with running("up", *options, port=port) as server, sync_playwright() as playwright:
        server.page_url = f"http://127.0.0.1:{ui_port}"
        server.browser = playwright.chromium.launch(
            executable_path=chromium, args=["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
        )
        wait_until(lambda: answers(f"{server.page_url}/_stcore/health"))
        yield server
    assert not answers(server.page_url)
    assert not answers(f"{server.url}/v2/health/live")


@pytest.fixture
def page(site):
    page, requests = site.browser.new_page(base_url=site.page_url, viewport={"width": 1440, "height": 1200}), []
    page.on("request", lambda request: requests.append(request.url))
    yield page
    expect(page.get_by_test_id("stException")).to_have_count(0)
    page.close()
    assert [url for url in requests if not url.startswith((site.page_url, "data:", "blob:"))] == []


@pytest.fixture
def api(site):
    with Client(site.url) as client:
        yield client
