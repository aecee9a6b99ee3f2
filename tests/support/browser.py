"""Headless Chromium for any test folder: `from tests.browser_fixtures import browser, tab`."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

FOREIGN_HOST = "foreign.test"
# The foreign site is a server of the test's own. No other name resolves.
_NAMES = f"--host-resolver-rules=MAP {FOREIGN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


# Not for the session: Playwright's event loop would stop other modules' tests from running their own.
@pytest.fixture(scope="module")
def browser(require):
    chromium = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[_NAMES, "--no-proxy-server"])


@pytest.fixture
def tab(browser):
    """A wall screen, which fails the test on a script error or a request to another machine."""
    faults, hosts = [], set()
    with browser.new_context(viewport={"width": 1920, "height": 1080}, locale="en-GB") as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        yield page
    assert not faults
    assert hosts <= {"127.0.0.1", FOREIGN_HOST}
