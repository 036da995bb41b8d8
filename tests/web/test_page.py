"""The search page, in a real Chromium."""

import os
import re
import shutil
import threading
from importlib.resources import files

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from streamidx.ingest.daemon.sink import Sink
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.sources.folder import Folder
from streamidx.web import app

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Chromium would draw its own toolbar as a web page, and keep a spare renderer, for each test.
    "--disable-features=InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    "SpareRendererForSitePerProcess,"
    # This flag takes the place of Playwright's own, which has these.
    "DialMediaRouteProvider,MediaRouter,OptimizationHints,Translate,HttpsUpgrades,PaintHolding",
]
PHONE = {"viewport": {"width": 360, "height": 720}, "is_mobile": True, "has_touch": True}
OWLS = [
    {"id": f"owl{i}", "text": f"owl {'vole ' * i} barn", "metadata": {"year": 2020 + i % 2, "size": i}}
    for i in range(50)
]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH (apt-get install chromium)")
expect.set_options(timeout=20_000)


@pytest.fixture(autouse=True)
def shorter_waits(tmp_path, monkeypatch):
    """The page as it is, but that it looks for news more often, and calls a server slow sooner."""
    for script in shutil.copytree(files("streamidx.web") / "page", tmp_path / "page").glob("*.js"):
        source = re.sub(r"(const (PERIOD|SOURCES|TERMS)_MS = )\d+", r"\g<1>200", script.read_text("utf-8"))
        script.write_text(re.sub(r"(const SLOW_MS = )\d+", r"\g<1>1000", source), "utf-8")
    monkeypatch.setattr(app, "files", lambda _: tmp_path)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a page, which must throw nothing, keep to its policy and load nothing from elsewhere."""
    pages, faults = [], []

    def visit(served, address="", **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(served.url) or faults.append(request.url))
        page.goto(f"{served.url}/{address}")
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


def assert_accessible(page):
    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
    assert not found.violations_count, found.generate_report()


def scrolled(page):
    return page.evaluate("scrollY")


def test_typing_finds_and_explains_and_the_keyboard_is_enough(served, visit):
    page = visit(served)
    hits, title, box = page.locator(".hit"), page.locator("#about h2"), page.locator("#query")
    expect(page.locator(".hit .title")).to_have_text(["3", "2", "1"])
    expect(page.locator("#cards h3")).to_have_text(["land", "sea"])
    expect(page.locator("#cards li").last.locator(".chip")).to_contain_text(["dolphin"])
    expect(page.locator("#cards .chip", has_text="ate")).to_have_count(0)
    assert_accessible(page)

    page.keyboard.type("dog\n homew")
    expect(page.locator(".hit mark")).to_have_text(["dog", "homework"])
    score = served.index.find("dog homew", prefix=True).hits[0].score
    expect(page.locator("#why h3")).to_have_text(f"Why it scored {score:.3f}")
    box.fill("dog homewrok zebra ")
    expect(page.locator("#remarks p")).to_have_text(
        ["Did you mean dog homework zebra ?", re.compile("No document has all"), "Ignored: zebra"]
    )
    page.click("#remarks a")
    page.select_option("#scoring", "cosine")
    expect(page.locator(".hit .score")).to_have_text(["0.610", "0.291"])
    expect(page.locator("tbody tr")).to_have_text(["dog0.387111.69", "homework0.224121.29"])
    expect(page.locator(".similar .title")).to_have_text([hit.id for hit in served.index.similar("1")])
    assert_accessible(page)

    box.press("ArrowDown")
    expect(hits.first).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(title).to_have_text("3")
    for key, focused in [("Enter", page.locator("#detail")), ("Escape", hits.last), ("/", box)]:
        page.keyboard.press(key)
        expect(focused).to_be_focused()
    page.reload()
    page.locator(".similar a", has_text="homework").click()
    cosine = next(hit.score for hit in served.index.similar("3") if hit.id == "1")
    expect(page.locator("#why h3")).to_have_text(f"Why it is similar: cosine {cosine:.3f}")


def test_back_returns_to_the_list_as_it_was_and_arrivals_do_not_disturb_it(start, visit):
    served = start(OWLS)
    page = visit(served)
    hits, titles = page.locator(".hit"), page.locator(".hit .title")
    page.fill("#query", "owl")
    expect(page.locator("#count")).to_have_text("50 matches")
    served.index.add_many(["owl moth"] * 5 + ["lark"])
    expect(page.locator("#update")).to_have_text("5 new matches: show")
    page.click("#more")
    expect(titles).to_have_text([f"owl{i}" for i in range(40)])
    hits.nth(30).click()
    expect(page.locator("#about h2")).to_have_text("owl30")
    expect(page.locator("#keywords .chip").first).to_have_text("vole")
    place = scrolled(page)
    assert place > 1000

    def assert_returns():
        page.go_back()
        expect(hits).to_have_count(40)
        expect(page.locator("#about h2")).to_have_text("owl30")
        assert (page.input_value("#query"), scrolled(page)) == ("owl", place)

    page.locator("#keywords .chip").first.dispatch_event("click")
    expect(page.locator("#count")).to_have_text("49 matches")
    assert scrolled(page) == 0
    assert_returns()
    page.locator("#sort").evaluate("s => { s.value = '-size'; s.dispatchEvent(new Event('change')) }")
    expect(titles.first).to_have_text("owl49")
    assert_returns()

    page.click("#update")
    page.locator(".facet a", has_text="2021").click()
    expect(page.locator("#count")).to_have_text("25 matches")
    page.fill("#query", "vole")
    expect(page).to_have_title("vole – streamidx")
    page.fill("#query", "lark")
    expect(page.locator("#no-hits")).to_contain_text("No document matches")
    page.go_back()
    expect(page.locator("#query")).to_have_value("vole")
    page.click("h1 a")
    expect(page.locator("#count")).to_have_text("56 documents")
    expect(page.locator("#trending .chip")).to_have_text(["moth"])


def test_a_long_document_opens_at_its_passage_and_follows_its_edits(start, visit):
    text = "🐕 needle " + "hay " * 9000 + "sharp needle " + "straw " * 9000 + "needle"
    served = start([{"id": "deep/" * 30 + "stack.txt", "text": text}, "straw " + "x " * 9000])
    (id,) = (hit.id for hit in served.index.find("needle").hits)
    page = visit(served, "#q=sharp+needle")
    current = page.locator("mark.current")
    expect(page.locator(".hit .title")).to_have_text("stack.txt")
    for button, number in [("#next", 2), ("#next", 3), ("#previous", 4), ("#previous", 3), ("#previous", 2)]:
        expect(page.locator("#match")).to_have_text(f"Match {number} of 4")
        expect(current).to_be_in_viewport()
        page.click(button)
    expect(page.locator("#match")).to_have_text("Match 1 of 4")
    expect(current).to_have_text("needle")
    expect(page.locator("#why")).to_be_in_viewport()
    expect(page.locator(".similar .score")).to_have_text(re.compile(r"^0\.0000[1-9]\d$"))

    served.index.add("a blunt needle", id=id)
    expect(page.locator("#text")).to_have_text("a blunt needle")
    served.index.delete(id)
    expect(page.locator("#fate")).to_contain_text("removed")
    expect(page.locator("#text")).to_be_hidden()


def test_on_a_phone_any_text_stays_text_and_back_retraces_the_steps(start, visit):
    markup = '<img src="x" onerror="document.title=1"><b>bold</b>'
    text = f"🐕🐕𠮷 北京 {markup} owl {'w' * 900} end"
    odd = {"id": f"../{markup}#?" * 4, "text": text, "label": markup, "metadata": {markup: markup}}
    served = start([*OWLS, odd])
    page = visit(served, color_scheme="dark", **PHONE)
    fits = "() => document.documentElement.scrollWidth <= 360 && !document.querySelector('main img, main b')"
    expect(page.locator("#cards h3")).to_have_text([markup])
    assert page.evaluate(fits)

    page.fill("#query", "owl 北京")
    expect(page.locator(".hit mark")).to_have_text(["北京", "owl"])
    page.tap(".hit")
    expect(page.locator("#text")).to_have_text(text)
    expect(page.locator("#results")).to_be_hidden()
    expect(page.locator("dd")).to_have_text(markup)
    assert page.evaluate(fits)
    page.locator(".similar a").first.tap()
    expect(page.locator("#about h2")).to_have_text("owl0")
    assert_accessible(page)
    page.tap("#back")
    expect(page.locator("#text")).to_have_text(text)
    served.index.delete(odd["id"])
    expect(page.locator("#fate")).to_be_in_viewport()
    page.tap("#back")
    expect(page.locator(".hit")).to_be_focused()
    page.go_back()
    expect(page.locator("#query")).to_have_value("")


def test_a_failure_a_hang_and_a_restart_leave_the_reader_in_place(start, visit):
    served = start(OWLS, store_text=False)
    page = visit(served, "#q=owl")
    hits, outage = page.locator(".hit"), page.locator("#outage")
    expect(page.locator("#text")).to_contain_text("does not store")
    page.route("**/find", lambda route: route.fulfill(status=502))
    page.fill("#query", "vole")
    expect(outage).to_contain_text("502")
    expect(hits).to_have_count(20)
    page.route("**/find", lambda route: None)
    page.keyboard.press("Enter")
    expect(outage).to_contain_text("Still waiting")
    page.route("**/find", lambda route: route.continue_())
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("49 matches")
    expect(outage).to_be_hidden()

    hits.last.click()
    expect(page.locator("#similar")).to_be_visible()
    place = scrolled(page)
    served.stop()
    expect(outage).to_contain_text("cannot be reached")
    expect(outage).to_be_in_viewport()
    start([], port=httpx.URL(served.url).port)
    expect(outage).to_be_hidden()
    expect(page.locator("#about h2")).to_have_text(hits.last.locator(".title").inner_text())
    assert scrolled(page) == place > 0


def test_an_empty_index_names_its_folder_and_the_files_that_gave_nothing(start, visit, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    (inbox / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    (inbox / "photo.bin").write_bytes(bytes(range(256)))
    served = start([], folders=[os.fspath(inbox)], token="sesame")
    folder, sink = Folder(served.index, str(inbox), ReadOptions(), 0), Sink(served.funnel, threading.Event())
    sink.drain(folder)
    page = visit(served)
    for token, shown in [("wrong", "#refused"), ("sesame", "#empty")]:
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(page.locator(shown)).to_be_visible()
    page.reload()
    expect(page.locator("#advice")).to_contain_text(str(inbox))
    expect(page.locator("#unread li")).to_have_text(
        [re.compile("broken.pdf .*PDF"), re.compile("photo.bin .*binary")]
    )
    assert "sesame" not in page.url

    (inbox / "broken.pdf").unlink()
    (inbox / "photo.bin").write_text("now a text")
    folder.look_at(None)
    sink.drain(folder)
    expect(page.locator(".hit .title")).to_have_text(["photo.bin"])
    expect(page.locator("#unread")).to_be_hidden()
