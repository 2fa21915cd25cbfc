"""Real Chromium, with every request that leaves this machine blocked and counted."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from support.browsing import serving


@pytest.fixture(scope="session")
def url(study):
    with serving("serve", study.root) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=found, args=quiet)


@pytest.fixture
def page(browser):
    page, outside = browser.new_context(viewport={"width": 1280, "height": 1400}).new_page(), []
    page.set_default_timeout(90_000)
    page.context.route(
        re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: (outside.append(route.request.url), route.abort())
    )
    yield page
    exceptions = page.get_by_test_id("stException").all_inner_texts()
    page.context.close()
    assert (outside, exceptions) == ([], [])


@pytest.fixture(scope="session")
def ladder_url(ladder_study, tmp_path_factory):
    """Of a copy, since its pages can add notes and hierarchies."""
    with serving("serve", shutil.copytree(ladder_study.root, tmp_path_factory.mktemp("served") / "study")) as address:
        yield address
