"""The dashboard in real Chromium, with every request that leaves this machine blocked and counted."""

import csv
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect, sync_playwright

from cognates.app.dashboard import PAGES
from cognates.precompute import compare, load_sae
from cognates.precompute.live import LiveTest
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


@pytest.fixture(scope="module")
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
    page, outside = browser.new_page(viewport={"width": 1280, "height": 1400}), []
    page.set_default_timeout(90_000)
    page.route(
        re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: (outside.append(route.request.url), route.abort())
    )
    yield page
    exceptions = page.get_by_test_id("stException").all_inner_texts()
    page.close()
    assert (outside, exceptions) == ([], [])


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


def test_pick_a_pair_type_a_text_and_get_the_librarys_numbers(page, url, study, saes):
    live = LiveTest(load_sae(saes[0]), load_sae(saes[1]), ("a", "b"))
    listed = study.sql(
        "FROM matches WHERE method = 'greedy' AND source = 'tiny-s0' AND target = 'tiny-s1' ORDER BY rank"
    )
    pool = study.sql("FROM features WHERE dictionary = 'tiny-s1' AND firings > 0").feature.to_numpy()
    results = {
        row: live.run(int(listed.feature_a[row]), int(listed.feature_b[row]), tiny.TEXT, pool) for row in range(1, 7)
    }
    row, result = max(results.items(), key=lambda found: found[1].score.contexts)

    page.goto(f"{url}/pairs")
    expect(page.get_by_text(f"A: tiny-s0, feature {listed.feature_a[0]}")).to_be_visible()
    settled(page)
    page.get_by_test_id("stDataFrame").locator(".dvn-scroller").click(
        position={"x": 200, "y": 35 * (row + 1.5)}, delay=100
    )
    expect(page.get_by_text(f"A: tiny-s0, feature {result.score.feature_a}", exact=True)).to_be_visible()
    expect(page.get_by_text(f"B: tiny-s1, feature {result.score.feature_b}", exact=True)).to_be_visible()
    settled(page)
    assert page.locator(".fires").count() >= 16

    page.get_by_text("Test this pair in the model").click()
    expect(page.get_by_text("What is left")).to_be_visible()
    settled(page)
    page.get_by_placeholder("Type any text").fill(tiny.TEXT)
    page.get_by_role("button", name="Run the swap").click()
    for label, value in {
        "Live R": result.score.recovery,
        "Live swap": result.score.swap,
        "Fitted alpha": result.score.alpha,
        "Random partner's R": result.random.recovery,
        "Random partner's swap": result.random.swap,
    }.items():
        expect(metric(page, label)).to_have_text(f"{value:.3f}")

    position = max(range(len(result.tokens)), key=result.activations_a.__getitem__)
    alpha = round(result.score.alpha, 2)
    for step in (0, 0.01):
        if step:
            page.get_by_role("slider").press("ArrowRight")
        expect(page.get_by_text(f"substituted: B at {alpha + step:.2f} times A")).to_be_visible()
        expected = live.predict(result, position, alpha + step)
        for shown, values in zip(
            chart(page, "plot._fullData.map(bar => Array.from(bar.y))"), expected[1:], strict=True
        ):
            assert shown == pytest.approx(values, abs=1e-5)

    page.reload()  # the address holds the whole view
    expect(page.get_by_text(f"substituted: B at {alpha + 0.01:.2f} times A")).to_be_visible()


def test_a_click_on_the_plan_opens_that_pair(page, url):
    page.goto(f"{url}/transport?top=20")
    expect(page.get_by_text("Which part of the cost matters?")).to_be_visible()
    settled(page)
    page.wait_for_selector(".js-plotly-plot .scatterlayer .point")
    a, b = chart(page, "plot.data[2].customdata[3]")
    click_point(page, 0, 3, then=f"A: tiny-s0, feature {a}")
    assert parse_qs(urlsplit(page.url).query)["b"] == [str(b)]


def test_follow_a_split_down_the_tree_and_into_the_live_test(page, ladder_study):
    paths = ladder_study.sql("FROM dictionaries").set_index("dictionary").path
    live = LiveTest(*(load_sae(ladder_study.root / paths[name]) for name in ("stream-8", "stream-24")), ("a", "b"))
    split = ladder_study.sql(
        """SELECT parent, best_child, list(child) AS children
        FROM split_tests JOIN splits USING (source, target, parent)
        JOIN features ON dictionary = source AND feature = parent
        WHERE source = 'stream-8' GROUP BY parent, best_child, firings ORDER BY firings DESC"""
    ).iloc[0]
    expected = live.run(int(split.parent), int(split.best_child), tiny.TEXT, group=split.children.tolist())
    with serving("serve", ladder_study.root) as address:
        start = f"{address}/splits?dictionary=stream-8&feature={split.parent}"
        page.goto(start)
        expect(page.get_by_text("The whole ladder")).to_be_visible()
        settled(page)
        page.wait_for_selector(".js-plotly-plot .scatterlayer .point")
        rung, leaf = chart(page, "plot.data.at(-1).customdata.at(-1)")
        name = ["stream-8", "stream-24", "stream-64"][rung]
        click_point(page, -1, -1, then=f"{name}, feature {leaf}")
        settled(page)
        page.get_by_role("button", name="Make this the root").click()
        expect(page.get_by_text(f"Feature {leaf} of {name}")).to_be_visible()

        page.goto(start)
        page.get_by_text("Test this split live").click()
        expect(page.get_by_text("In the study", exact=True)).to_be_visible()
        settled(page)
        page.get_by_placeholder("Type any text").fill(tiny.TEXT)
        page.get_by_role("button", name="Run the swap").click()
        expect(metric(page, "All children's swap")).to_have_text(f"{expected.group_swap:.3f}")

        page.goto(f"{address}/stability?section=Data+and+models")
        expect(page.get_by_text("Features that the two models share")).to_be_visible()
        settled(page)
        page.wait_for_selector(".js-plotly-plot .scatterlayer .point")
        feature = chart(page, "plot.data[0].customdata[0][0]")
        click_point(page, 0, 0, then=f"A: texts-topic-a, feature {feature}")


def test_the_reproducible_features_download(page, url, study):
    page.goto(url)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the reproducible features").click()
    rows = csv.DictReader(Path(download.value.path()).read_text(encoding="utf-8").splitlines())
    expected = study.sql("FROM verdicts WHERE dictionary = 'tiny-s0' AND verdict = 'reproducible'").feature
    assert sorted(int(row["feature"]) for row in rows) == expected.tolist()


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="reads Linux's table of sockets")
def test_the_server_listens_on_the_loopback_address_only(url):
    lines = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    port = f":{urlsplit(url).port:04X}"
    assert [line[1] for line in lines if line[1].endswith(port) and line[3] == "0A"] == [f"0100007F{port}"]


def test_names_with_markup_show_as_text_on_every_page(page, saes, corpus, tmp_path):
    names = ["<b>one **x** :smile: $y$", "![two](two.png) 'z"]
    folders = [shutil.copytree(sae, tmp_path / name) for sae, name in zip(saes, names, strict=False)]
    with serving("serve", compare(folders, out=tmp_path / "out", corpus=corpus, tokens=1024).root) as address:
        for name in PAGES:
            page.goto(f"{address}/{name.removeprefix(PAGES[0])}")
            expect(page.locator("h1")).to_have_text(name.capitalize())
            settled(page)
            assert page.locator("img[src*=two], .katex, [data-testid=stException]").count() == 0
            if name == "pairs":
                for text in names:
                    expect(page.locator("h5").filter(has_text=text.split()[0])).to_have_count(1)
                assert names[0] in page.locator("h5").first.inner_text().replace("\u2060", "")


def test_compare_opens_the_dashboard_at_once_and_pages_fill_as_jobs_finish(page, saes, tmp_path):
    with serving("compare", *saes[:2], "--out", tmp_path / "out", "--tokens", 200_000) as address:
        page.goto(f"{address}/benchmark")
        expect(page.get_by_text("Still computing the benchmark")).to_be_visible()
        expect(page.get_by_text("Down to which rank?")).to_be_visible(timeout=240_000)
