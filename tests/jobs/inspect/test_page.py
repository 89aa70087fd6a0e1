"""The HTML report, in a real browser."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests.support.chats import said, write_rows
from tests.support.motions import sound_episodes

HOSTILE = "</script><img src=x onerror='document.title=1'><!--{data}"


@pytest.fixture
def visit():
    """Opens a file offline. The page may log no error, and ask for nothing."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None and not os.environ.get("CI"):
        pytest.skip("no Chromium is installed")
    assert program, "CI needs Chromium"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        page, trouble = browser.new_page(offline=True), []
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url.endswith(".html") or trouble.append(request.url))
        yield lambda path: page.goto(Path(path).resolve().as_uri()) and page
        assert trouble == []


def test_findings_charts_and_the_scrubber(cli, stored, visit):
    episodes = [episode | {"name": HOSTILE, "task": HOSTILE} for episode in sound_episodes()]
    episodes[2]["action"][30, 0], episodes[2]["action"][99, 1], episodes[2]["obs/front"][99] = (
        np.nan,
        0.0625,
        0,
    )
    cli("inspect", stored(episodes).path, "--html", "report.html")
    page = visit("report.html")
    assert f"episode 2 ({HOSTILE}), step 30" in page.inner_text("#findings")
    assert (page.locator("#distributions svg").count(), page.locator("#overview svg").count()) == (18, 2)
    assert (page.locator("img").count(), page.title().endswith("epistore")) == (1, True)

    def brightness():
        return page.evaluate("""async () => {
            const image = document.querySelector("img"), pen = new OffscreenCanvas(1, 1).getContext("2d");
            await image.decode();
            pen.drawImage(image, 0, 0);
            return pen.getImageData(0, 0, 1, 1).data[0];
        }""")

    assert brightness() > 50
    page.get_by_label("Step").fill("99")
    assert (brightness() < 5, page.inner_text("output")) == (True, "step 99")
    assert page.locator("#episodes figure", has_text="action 1").locator("b").inner_text() == "0.0625"
    page.get_by_label("Episode").select_option(index=1)
    assert page.inner_text("output") == "step 0"


def test_a_conversation_is_text(cli, visit):
    cli(
        "inspect",
        write_rows("a.jsonl", [{"messages": said("user: Hi", f"assistant: {HOSTILE}")}]),
        "--html",
        "a.html",
    )
    assert HOSTILE in visit("a.html").inner_text("pre.trained")


def test_the_page_stays_small(cli, stored):
    rng = np.random.default_rng(0)
    episodes = [{"action": rng.random((20_000 if n == 5 else 9, 100), np.float32)} for n in range(2000)]
    cli("inspect", stored(episodes).path, "--html", "a.html")
    assert Path("a.html").stat().st_size < 300_000
