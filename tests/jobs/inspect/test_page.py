"""The page of `view` and of `inspect --html`, in a real browser."""

import os
import shlex
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import epistore
from epistore.prep.actions.gamepad import AXES
from tests.support.chats import said, write_rows
from tests.support.motions import sound_episodes
from tests.support.viewing import viewing

HOSTILE = "</script><img src=x onerror='document.title=1'><!--{data}"
RED = "canvas => canvas.getContext('2d').getImageData(0, 0, 1, 1).data[0]"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None and not os.environ.get("CI"):
        pytest.skip("no Chromium is installed")
    assert program, "CI needs Chromium"
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a file, or a server's page. It may have no fault, and ask for nothing from elsewhere."""
    context, trouble = browser.new_context(), []

    def open_page(place):
        is_file = isinstance(place, str)
        url = Path(place).resolve().as_uri() if is_file else f"http://127.0.0.1:{place.port}/"
        page = context.new_page()
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: "Failed to load" in message.text or trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or trouble.append(request.url))
        page.goto(url)
        page.wait_for_selector("#episode h2")
        return page

    yield open_page
    context.close()
    assert trouble == []


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def choose(page, number):
    page.locator(".rows .row").nth(number).click()
    expect(page.locator("#episode h2")).to_have_text(f"episode {number}")


def readout(page, title):
    return page.locator(f'.values [title="{title}"]')


def listed(page):
    return [int(text) for text in page.locator(".rows .row > :first-child").all_inner_texts()]


def test_from_marks_to_the_edited_store(cli, stored, visit):
    episodes = [episode | {"task": "reach"} for episode in sound_episodes(4)]
    path = stored(episodes).path
    with viewing(path) as server:
        page = visit(server)
        press(page, "ArrowDown", "d", "ArrowDown")
        expect(page.locator("#episode h2")).to_have_text("episode 2")
        press(page, "Shift+ArrowRight", "ArrowRight", "i", "End", "Shift+ArrowLeft")
        page.get_by_role("button", name="End here").click()
        press(page, "t")
        page.keyboard.type("drop it, or not")
        press(page, "Enter")
        expect(page.locator(".row .mark")).to_have_text(["", "dropped", "trimmed retitled", ""])
        expect(page.locator("#kept")).to_have_text("Keeps steps 11 to 89")
    press(page, "d")
    expect(page.locator("#failure")).to_contain_text("The change to episode 2 was not saved.")
    expect(page.locator(".row.dropped")).to_have_count(1)

    words = shlex.split(page.inner_text("#command"))
    cli(*words[1:], "--workers", 1)
    edited = epistore.open(words[words.index("-o") + 1])
    assert list(edited.episodes.tasks) == ["reach", "drop it, or not", "reach"]
    kept = [episodes[0]["action"], episodes[2]["action"][11:90], episodes[3]["action"]]
    np.testing.assert_array_equal(edited.read(["action"], 0, 279)["action"], np.concatenate(kept))


def test_a_refused_mark_is_explained_and_can_be_reset(stored, visit):
    with viewing(stored(sound_episodes(2)).path) as server:
        page = visit(server)
        press(page, "ArrowRight", "o", "End", "i")
        expect(page.locator("#failure")).to_contain_text("Keep at least one of its steps")
        assert server.marks() == {0: {"stop": 2}}
        press(page, "r")
        expect(page.locator("#kept")).to_be_empty()
        assert server.marks() == {}


def test_playback_keeps_cameras_and_values_together(stored, visit):
    steps = np.arange(30)
    frames = np.broadcast_to(8 * steps[:, None, None, None], (30, 16, 16, 3)).astype(np.uint8)
    episode = {"action": steps / 4, "obs/a": frames, "obs/b": 255 - frames}
    with viewing(stored([episode], images="raw").path) as server:
        page = visit(server)
        began = time.monotonic()
        press(page, "Space")
        expect(page.locator("output")).to_have_text("step 29")
        assert time.monotonic() - began >= 29 / 20
        expect(page.get_by_role("button", name="Play")).to_be_visible()
        page.get_by_label("Step").fill("7")
        expect(readout(page, "action")).to_have_text("1.75")
        expect(page.locator(".camera figcaption")).to_have_text(["obs/a", "obs/b"])
        assert [canvas.evaluate(RED) for canvas in page.locator("canvas").all()] == [56, 199]


def test_values_are_exact_far_into_a_long_episode(cli, stored, visit):
    action = np.random.default_rng(0).random((50_000, 2), np.float32)
    action[40_001] = np.nan, 0.1
    path = stored([{"action": action, "stamp": 2**62 + np.arange(50_000), "obs/x": np.ones(50_000)}]).path
    cli("inspect", path, "--html", "a.html")
    with viewing(path) as server:
        for place in (server, "a.html"):
            page = visit(place)
            page.locator("#episode .findings button", has_text="NaN").click()
            expect(page.locator("output")).to_have_text("step 40001")
            expect(page.locator("#plots .values span")).to_have_text(["nan", "0.1", str(2**62 + 40_001)])
            assert page.inner_text("#constants").split() == ["obs/x", "1.0"]


def test_the_table_sorts_and_filters(cli, stored, visit):
    rng = np.random.default_rng(0)
    tasks = ("open the door", "shut the door")
    episodes = [{"action": rng.random(10 + n % 7), "task": tasks[n % 2]} for n in range(500)]
    cli("inspect", stored(episodes).path, "--html", "a.html")
    page = visit("a.html")
    assert len(listed(page)) < 50
    page.locator(".scroller").evaluate("node => node.scrollTop = 1e6")
    expect(page.locator(".rows .row > :first-child").last).to_have_text("499")
    page.get_by_label("Filter").fill("SHUT length >= 15 episode<30")
    page.get_by_role("columnheader", name="length").dblclick()
    assert listed(page) == [13, 27, 5, 19]


def test_hostile_text_stays_text(cli, stored, visit):
    episodes = [episode | {"name": HOSTILE, "task": HOSTILE} for episode in sound_episodes()]
    for episode in episodes:
        episode |= {"obs/<img src=x>": episode["reward"], "said": np.array([HOSTILE, "\u202e"] * 50)}
    episodes[2]["action"][30, 0] = np.nan
    path = stored(episodes).path
    cli("inspect", path, "--html", "a.html")
    with viewing(path) as server:
        for place in (server, "a.html"):
            page = visit(place)
            choose(page, 0)
            expect(readout(page, "said")).to_have_text(HOSTILE)
            press(page, "ArrowRight")
            expect(readout(page, "said")).to_have_text("\\u202e")
            assert HOSTILE in page.inner_text(".rows")
            page.get_by_role("tab", name="Report").click()
            assert page.locator("#overview svg").count() == 2
            page.locator("#findings button", has_text=f"episode 2 ({HOSTILE}), step 30").click()
            expect(readout(page, "action 0")).to_have_text("nan")
            assert (page.locator("img").count(), page.title().endswith("epistore")) == (0, True)


def test_a_conversation_shows_what_is_trained(cli, visit):
    rows = write_rows("a.jsonl", [{"messages": said("user: Hi", f"assistant: {HOSTILE}")}])
    cli("inspect", rows, "--html", "a.html")
    page = visit("a.html")
    assert HOSTILE in page.inner_text("article.trained")
    assert "Hi" in page.inner_text("article:not(.trained)")


def test_a_gamepad_shows_its_controls(cli, visit):
    Path("pad.csv").write_text(f"south,north,{','.join(AXES)}\n1,0,-1,0,0,0\n0,1,0.5,0,0,0\n")
    cli("inspect", "pad.csv", "--format", "gamepad", "--html", "a.html")
    page = visit("a.html")
    expect(page.locator("#gamepad .down")).to_have_text("SOUTH")
    press(page, "ArrowRight")
    expect(page.locator("#gamepad .down")).to_have_text("NORTH")
    assert page.locator(".stick i").first.evaluate("knob => [knob.style.left, knob.style.top]") == [
        "75%",
        "50%",
    ]


def test_the_file_stays_small(cli, stored):
    rng = np.random.default_rng(0)
    episodes = [{"action": rng.random((5000 if n == 5 else 3, 100), np.float32)} for n in range(2500)]
    cli("inspect", stored(episodes).path, "--html", "a.html")
    assert Path("a.html").stat().st_size < 1_000_000


def test_the_table_has_a_split_only_where_episodes_differ_in_it(cli, stored, visit):
    path = stored(sound_episodes(4, 30), val_ratio=0.25).path
    for flags, columns in (((), 1), (("--filter-key", "train"), 0)):
        cli("inspect", path, *flags, "--html", "a.html")
        assert visit("a.html").get_by_role("columnheader", name="split").count() == columns
