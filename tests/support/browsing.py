"""Serving a study, and working its pages in Chromium."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect

from support import tiny

expect.set_options(timeout=90_000)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(*arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    process = subprocess.Popen(tiny.command(*arguments, "--port", port), env=os.environ | {"BROWSER": "true"})
    try:
        deadline = time.monotonic() + 120
        while not listening(port):
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait(30)
    assert not listening(port)


def settled(page):
    page.wait_for_selector("h1")
    page.wait_for_selector("[data-test-script-state=notRunning]")


def metric(page, label):
    labelled = page.get_by_test_id("stMetricLabel").get_by_text(label, exact=True)
    return page.get_by_test_id("stMetric").filter(has=labelled).get_by_test_id("stMetricValue")


def chart(page, expression):
    return page.locator(".js-plotly-plot").first.evaluate(f"plot => {expression}")


def click_point(page, trace, point, then):
    """Until the text `then` shows: Plotly drops a click that comes while it is still laying itself out."""
    found = (
        page.locator(".js-plotly-plot").first.locator(".scatterlayer .trace").nth(trace).locator(".point").nth(point)
    )
    shown = page.get_by_text(then, exact=True)
    for _ in range(8):
        page.wait_for_timeout(700)
        with suppress(PlaywrightError):
            box = found.bounding_box(timeout=2000) or {"x": 0, "y": 0, "width": 0, "height": 0}
            page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
            page.wait_for_timeout(300)
            page.mouse.down()
            page.mouse.up()
            shown.wait_for(timeout=5000)
            break
    expect(shown).to_be_visible()


def opened(page, address, text):
    page.goto(address)
    expect(page.get_by_text(text).first).to_be_visible()
    settled(page)


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return Path(download.value.path()).read_bytes()


def click_cell(page, x, row, table=0):
    page.get_by_test_id("stDataFrame").nth(table).locator(".dvn-scroller").click(
        position={"x": x, "y": 35 * (row + 1.5)}, delay=100
    )


def in_url(page):
    return {name: values[0] for name, values in parse_qs(urlsplit(page.url).query).items()}
