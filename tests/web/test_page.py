"""The search page, in a real Chromium."""

import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PHONE = {"viewport": {"width": 360, "height": 720}, "is_mobile": True, "has_touch": True}

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH (apt-get install chromium)")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[loopback_only, "--no-proxy-server"])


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


def test_typing_finds_and_explains_and_the_keyboard_is_enough(served, visit):
    page = visit(served)
    hits, title = page.locator(".hit"), page.locator("#document h2")
    expect(page.locator("#documents")).to_have_text("3")
    expect(page.locator("#cards h3")).to_have_text(["land", "sea"])
    expect(page.locator("#cards li").last).to_contain_text("dolphin")

    page.keyboard.type("dog homework")
    expect(page.locator(".hit .score")).to_have_text(["0.610", "0.291"])
    expect(page.locator(".hit mark")).to_have_text(["dog", "homework", "homework"])
    expect(page.locator("tbody tr")).to_have_text(["dog0.387111.69", "homework0.224121.29"])
    long, short = (bar.bounding_box()["width"] for bar in page.locator(".share .bar span").all())
    assert short / long == pytest.approx(0.224 / 0.387, abs=0.01)
    expect(page.locator("#document .chip").first).to_have_text("my")
    expect(page.locator(".similar .id")).to_have_text([hit.id for hit in served.index.similar("1")])

    page.keyboard.press("ArrowDown")
    expect(hits.first).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(title).to_have_text("3")
    for key, focused in [
        ("Enter", page.locator("#detail")),
        ("Escape", hits.last),
        ("/", page.locator("#query")),
    ]:
        page.keyboard.press(key)
        expect(focused).to_be_focused()

    page.reload()
    expect(title).to_have_text("3")
    page.locator("#document .chip", has_text="dolphin").click()
    expect(hits).to_have_count(1)
    page.go_back()
    expect(page.locator("#query")).to_have_value("dog homework")
    page.select_option("#label", "sea")
    page.select_option("#scoring", "bm25")
    bm25 = served.index.explain("dog homework", "3", scoring="bm25").score
    expect(page.locator(".hit .score")).to_have_text([f"{bm25:.3f}"])


def test_on_a_phone_any_text_stays_text_and_fits(start, visit):
    markup = '<img src="x" onerror="document.title=1"><b>bold</b>'
    text = f"🐕🐕𠮷 北京 {markup} needle {'w' * 900} end"
    odd = {"id": f"../{markup}#?" * 4, "text": text, "label": markup, "metadata": {markup: markup}}
    page = visit(start([odd, *["needle " + "hay " * 3000] * 25]), **PHONE)
    fits = "() => document.documentElement.scrollWidth <= 360 && !document.querySelector('main img, main b')"
    expect(page.locator("#cards h3")).to_have_text([markup])
    assert page.evaluate(fits)

    page.fill("#query", "needle 北京")
    expect(page.locator(".hit").first.locator("mark")).to_have_text(["北京", "needle"])
    expect(page.locator(".hit")).to_have_count(20)
    page.tap("#more")
    expect(page.locator(".hit")).to_have_count(26)
    assert page.evaluate(fits)

    page.locator(".hit").first.tap()
    expect(page.locator("#document h2")).to_have_text(odd["id"])
    expect(page.locator("#results")).to_be_hidden()
    page.get_by_text("Show more").tap()
    expect(page.locator(".text")).to_have_text(text)
    expect(page.locator("dd")).to_have_text(markup)
    assert page.evaluate(fits)
    page.tap("#back")
    expect(page.locator(".hit").first).to_be_focused()


def test_the_page_follows_an_index_from_empty_through_an_outage(start, visit):
    served = start([], store_text=False)
    page = visit(served)
    expect(page.get_by_text("The index is empty")).to_be_visible()
    page.fill("#query", "owl")
    expect(page.get_by_text("No document matches")).to_be_visible()

    served.index.add("owl", id="first")
    expect(page.locator("#document")).to_contain_text("does not store")
    expect(page.locator("#rate")).not_to_have_text("0")
    served.index.add("owl nest", id="second")
    page.click("#update")
    expect(page.locator(".hit .id")).to_have_text(["first", "second"])
    served.index.delete("second")
    page.locator(".hit").last.click()
    expect(page.locator("#document")).to_contain_text("no longer in the index")

    served.stop()
    expect(page.locator("#outage")).to_contain_text("cannot be reached")
    start([], port=httpx.URL(served.url).port)
    expect(page.locator(".hit .id")).to_have_text(["first"])
    expect(page.locator("#outage")).to_be_hidden()


def test_a_token_is_asked_for_once(start, visit):
    page = visit(start(token="sesame"), "#q=dolphin")
    for token, shown in [("wrong", "#refused"), ("sesame", ".hit")]:
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(page.locator(shown)).to_be_visible()
    page.reload()
    expect(page.locator(".hit mark")).to_have_text("dolphin")
    assert "sesame" not in page.url
