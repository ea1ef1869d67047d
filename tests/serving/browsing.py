"""Chromium, and what a visitor does in it."""

import contextlib
import shutil
import time

import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

# No traffic of Chromium's own, and no host but this one can be looked up.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Counts the replies whose text the page has read and acted on.
COUNT_REPLIES = """
window.replies = 0;
const text = Response.prototype.text;
Response.prototype.text = function () {
  return text.call(this).finally(() => setTimeout(() => window.replies++));
};
"""
DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
COPY = """(bytes) => navigator.clipboard.write([
  new ClipboardItem({ "image/png": new Blob([new Uint8Array(bytes)], { type: "image/png" }) }),
])"""


@contextlib.contextmanager
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


def choose(page, content, name="photo"):
    page.get_by_label("Photo", exact=True).set_input_files(
        {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    )


def ask(page, question):
    page.get_by_label("Question", exact=True).fill(question)
    page.get_by_role("button", name="Ask", exact=True).click()


def ranked(page, question):
    """The answers on show, once they are those to `question`."""
    expect(page.locator("#answers .asked")).to_have_text(question)
    return [
        (row.locator(".said").inner_text(), float(row.get_attribute("data-probability")))
        for row in page.locator("#answers li").all()
    ]


def told(page, words):
    expect(page.get_by_role("alert").filter(has_text=words)).to_be_visible()


@contextlib.contextmanager
def delayed(page, route, start):
    """The request that `start` makes is held up until the block ends, and then acted on."""
    held = []
    page.route(f"**/page/{route}", lambda request: held.append(request), times=1)
    start()
    wait_until(page, lambda: held)
    yield
    page.evaluate("new Promise((done) => setTimeout(done))")
    replies = page.evaluate("replies")
    held[0].continue_()
    wait_until(page, lambda: page.evaluate("replies") > replies)


def wait_until(page, condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        page.wait_for_timeout(10)
