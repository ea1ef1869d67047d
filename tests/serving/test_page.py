"""The page, driven in Chromium."""

import dataclasses
from types import SimpleNamespace

import pytest

from coatt_jax.datasets import shapes
from coatt_jax.serving.about import About, Sample
from tests.report import made_up
from tests.serving import browsing
from tests.serving.browsing import ask, choose, delayed, expect, ranked, told

FIRST, SECOND = (made_up.encoded(made_up.noise(seed)) for seed in (1, 2))
COLOR, SHAPE = "what color is the square?", "what shape is red?"
CODE = "=<script>window.ran=1</script><img src=x onerror='ran=1'> \"${ran=1} {{x}} `"


@pytest.fixture(scope="module")
def browser():
    with browsing.chromium() as browser:
        yield browser.new_context(permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def page(browser, server):
    page, requested, faults = browser.new_page(), [], []
    page.set_default_timeout(60_000)
    page.add_init_script(browsing.COUNT_REPLIES)
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(server.url)
    yield page
    assert page.evaluate("window.ran") is None
    page.close()
    assert [url for url in requested if not url.startswith(("http://127.0.0.1:", "data:"))] == []
    assert faults == []


def test_the_page_answers_as_python_does(page, answerer):
    files = {
        "a.jpg": made_up.turned(made_up.noise(1, "CMYK")),
        "b.png": made_up.encoded(made_up.noise(2, "RGBA")),
        "c.tiff": made_up.encoded(made_up.noise(3), "TIFF"),
    }
    for name, content in files.items():
        choose(page, content, name)
        ask(page, COLOR)
        expected = answerer.answer(content, COLOR)
        assert ranked(page, COLOR) == expected.ranked
        expect(page.get_by_alt_text("The chosen photo")).to_have_js_property("naturalHeight", 480)
        expect(page.get_by_role("status")).to_contain_text(expected.answer)
    maps = [each.get_attribute("alt") for each in page.locator("#answers img").all()]
    assert len(maps) == 4 and maps[0].startswith("The evidence")
    ask(page, CODE)
    assert ranked(page, CODE) and "script" in page.locator(".unknown-words").inner_text()


def test_bad_input_is_explained_and_loses_nothing(page, answerer):
    ask(page, COLOR)
    told(page, "Choose a photo first")
    choose(page, FIRST)
    for question, problem in {" ": "The question is empty", "a" * 1001: "limit is 1,000"}.items():
        ask(page, question)
        told(page, problem)
    ask(page, COLOR)
    before = ranked(page, COLOR), page.locator("#preview").inner_html()
    page.evaluate(browsing.DROP, [f"{CODE}.pdf", list(b"%PDF-1.7")])
    told(page, f"{CODE}.pdf was not used. It is not an image")
    choose(page, made_up.huge_png())
    told(page, "more than 89,000,000 pixels")
    page.evaluate(browsing.DROP, ["large.png", 32 * 2**20 + 1])
    told(page, "larger than 32 MB")
    assert (ranked(page, COLOR), page.locator("#preview").inner_html()) == before
    ask(page, SHAPE)
    assert ranked(page, SHAPE) == answerer.answer(FIRST, SHAPE).ranked


def test_a_late_answer_does_not_appear_beside_a_new_photo(page, answerer):
    choose(page, FIRST)
    with delayed(page, "answer", lambda: ask(page, COLOR)):
        choose(page, SECOND, "second")
        expect(page.get_by_role("status")).to_have_text("second is ready.")
    expect(page.locator("#answers")).to_be_empty()
    ask(page, COLOR)
    assert ranked(page, COLOR) == answerer.answer(SECOND, COLOR).ranked


def test_a_question_sent_during_a_reply_is_answered(page, answerer):
    choose(page, FIRST)
    with delayed(page, "answer", lambda: ask(page, COLOR)):
        ask(page, SHAPE)
        ranked(page, SHAPE)
    assert ranked(page, SHAPE) == answerer.answer(FIRST, SHAPE).ranked


def test_a_question_is_about_the_photo_chosen_last(page, answerer):
    with delayed(page, "preview", lambda: choose(page, FIRST)):
        choose(page, SECOND, "second")
        expect(page.get_by_role("status")).to_have_text("second is ready.")
    ask(page, COLOR)
    assert ranked(page, COLOR) == answerer.answer(SECOND, COLOR).ranked
    with delayed(page, "preview", lambda: choose(page, FIRST)):
        ask(page, SHAPE)
    assert ranked(page, SHAPE) == answerer.answer(FIRST, SHAPE).ranked


def test_a_photo_and_a_question_can_be_pasted(page, answerer):
    page.get_by_label("Question", exact=True).focus()
    page.evaluate(browsing.COPY, list(FIRST))
    page.keyboard.press("ControlOrMeta+V")
    expect(page.get_by_role("status")).to_contain_text("is ready")
    page.evaluate("(text) => navigator.clipboard.writeText(text)", COLOR)
    page.keyboard.press("ControlOrMeta+V")
    page.keyboard.press("Enter")
    assert ranked(page, COLOR) == answerer.answer(FIRST, COLOR).ranked


def test_an_upload_outlasts_its_file_and_its_server(page, answerer, serving, tmp_path):
    (file := tmp_path / "photo.png").write_bytes(FIRST)
    with serving(answerer, About(samples=[Sample(SECOND, SHAPE)])) as first:
        page.goto(first.url)
        page.get_by_label("Photo", exact=True).set_input_files(file)
        expect(page.get_by_role("status")).to_contain_text("is ready")
    file.unlink()
    with serving(answerer, About(samples=[Sample(FIRST, SHAPE)]), first.port):
        ask(page, COLOR)
        assert ranked(page, COLOR) == answerer.answer(FIRST, COLOR).ranked
        page.get_by_role("button", name=SHAPE).click()
        told(page, "no longer offers this example")


def test_a_dropped_connection_loses_nothing(page, answerer):
    choose(page, FIRST)
    page.route("**/page/answer", lambda request: request.abort("connectionreset"), times=1)
    page.get_by_label("Question", exact=True).fill(COLOR)
    page.keyboard.press("Enter")
    told(page, "The server did not answer")
    page.keyboard.press("Enter")
    assert ranked(page, COLOR) == answerer.answer(FIRST, COLOR).ranked

    page.route("**/page/preview", lambda request: request.fulfill(status=502), times=1)
    choose(page, SECOND)
    told(page, "press Ask to try again")
    page.get_by_role("button", name="Ask", exact=True).click()
    assert ranked(page, COLOR) == answerer.answer(SECOND, COLOR).ranked
    expect(page.get_by_role("alert").filter(has_text="again")).to_have_count(0)


def test_the_quick_start_brings_examples_that_a_keyboard_reaches(page, answerer):
    [(photo, question)] = shapes.samples(answerer.saved.answers.answers, 1)
    expected = answerer.answer(photo, question)
    for _ in range(2):
        page.keyboard.press("Tab")
    example = page.locator("#examples button").first
    expect(example).to_have_css("outline-style", "solid")
    page.keyboard.press("Enter")
    assert ranked(page, question) == expected.ranked
    expect(page.locator("#answers .badge")).to_have_text("Sure" if expected.sure else "Not sure")


def test_doubts_are_shown_and_announced_on_a_phone(page, answerer, serving):
    doubts = ["unfamiliar photo", "low probability"]
    answer = dataclasses.replace(made_up.answer("w" * 300, CODE), doubts=doubts)
    doubter = SimpleNamespace(saved=answerer.saved, answer=lambda *_: answer)
    page.set_viewport_size({"width": 390, "height": 844})
    with serving(doubter, About(CODE, samples=[Sample(FIRST, CODE)] * 6)) as server:
        page.goto(server.url)
        page.get_by_role("button", name=CODE).first.click()
        expect(page.locator("#answers .badge")).to_have_text("Not sure")
    expect(page.locator("#answers .badge")).to_be_in_viewport()
    assert all(doubt in page.get_by_role("status").inner_text().lower() for doubt in doubts)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
