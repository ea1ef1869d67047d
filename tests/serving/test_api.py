import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import requests

from coatt_jax.errors import UserError
from coatt_jax.serving.demo import ANSWERS_AT_ONCE, serve
from tests.report import made_up

PHOTO = made_up.turned(made_up.noise(0))
QUESTION = "what color is the 猫 <script>?"
LIMIT = 32 * 2**20


def ask(server, image=PHOTO, **fields):
    files = {"image": ("photo", image)} if image is not None else None
    form = {"question": QUESTION, **fields}
    return requests.post(f"{server.url}/api/answer", form, files=files, timeout=60)


def test_http_agrees_with_python(server, answerer):
    expected = answerer.answer(PHOTO, QUESTION, top=3)
    assert ask(server, top=3).json() == expected.to_json()
    reply = ask(server, top=3, attention="true").json()
    assert reply["answers"][0] == {"answer": expected.answer, "probability": expected.probability}
    assert "猫" in reply["unknown_words"]
    np.testing.assert_array_equal(
        reply["image_attention"]["word"], expected.image_attention["word"]
    )
    assert (reply["sure"], reply["doubts"]) == (expected.sure, expected.doubts)
    np.testing.assert_array_equal(reply["evidence"], expected.evidence)
    assert len(reply["word_attention"]["phrase"]) == len(reply["words"])


BAD = {
    "is empty": (400, lambda: {"question": " "}),
    "has no words": (400, lambda: {"question": "???"}),
    "limit is 1,000": (400, lambda: {"question": "a" * 1001}),
    "not an image": (400, lambda: {"image": b"question,answer"}),
    "cut short": (400, lambda: {"image": PHOTO[:-500]}),
    "89,000,000 pixels": (400, lambda: {"image": made_up.huge_png()}),
    "file named image": (400, lambda: {"image": None}),
    "whole number": (400, lambda: {"top": 0}),
    "true or false": (400, lambda: {"attention": "maybe"}),
    "no field 'topk'": (400, lambda: {"topk": 2}),
    "more than once": (400, lambda: {"question": ["a", "b"]}),
    "larger than 32 MB": (413, lambda: {"image": bytes(LIMIT + 1)}),
    "Shrink the photo": (413, lambda: {"image": bytes(LIMIT + 2**20)}),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_request_is_explained_and_the_server_carries_on(server, cause):
    status, fields = BAD[cause]
    reply = ask(server, **fields())
    assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text
    assert ask(server).status_code == 200


def test_malformed_requests(server):
    url = f"{server.url}/api/answer"
    multipart = {"Content-Type": "multipart/form-data; boundary=x"}
    replies = [
        requests.get(url, timeout=60),
        requests.post(url, b"no form", headers=multipart, timeout=60),
        requests.post(url, (bytes(2**20) for _ in range(33)), headers=multipart, timeout=60),
    ]
    assert [reply.status_code for reply in replies] == [405, 400, 413]
    assert all(reply.json()["error"] for reply in replies)


def test_eight_clients_each_get_their_own_answers(server, answerer):
    questions = ["what color is the square?", "what shape is the red object?", "how many?"]
    jobs = [(made_up.encoded(made_up.noise(i % 16)), questions[i % 3]) for i in range(48)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda job: ask(server, job[0], question=job[1]).json(), jobs))
    assert replies == [answerer.answer(*job).to_json() for job in jobs]


def test_requests_are_answered_together_and_health_waits_for_none(answerer, serving):
    """Each answer ends only once the test and four requests are under way."""
    begun, checked = (threading.Barrier(ANSWERS_AT_ONCE + 1, timeout=60) for _ in range(2))

    def answer(*_, **__):
        begun.wait()
        checked.wait()
        return made_up.answer()

    waiter = SimpleNamespace(saved=answerer.saved, answer=answer)
    with serving(waiter) as server, ThreadPoolExecutor(ANSWERS_AT_ONCE) as pool:
        replies = pool.map(ask, [server] * ANSWERS_AT_ONCE)
        begun.wait()
        assert requests.get(f"{server.url}/health", timeout=60).json() == {"status": "ok"}
        checked.wait()
        assert [reply.status_code for reply in replies] == [200] * 4


def test_no_local_file_or_url_is_read(server, tmp_path):
    (private := tmp_path / "private.png").write_bytes(PHOTO)
    for name in (str(private), f"{server.url}/health"):
        for field, status in {"image": 400, "example": 404}.items():
            reply = requests.post(f"{server.url}/page/preview", {field: name}, timeout=60)
            assert reply.status_code == status
    for path in (private, f"/static/{private}", "/static/..%2Fpage.py"):
        assert requests.get(f"{server.url}{path}", timeout=60).status_code == 404
    assert "default-src 'self'" in requests.get(server.url).headers["Content-Security-Policy"]


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="--port"):
        serve(None, port=taken.getsockname()[1])


def test_choices_as_fields_a_list_or_json(server, answerer):
    expected = answerer.answer(PHOTO, QUESTION, ["Red", "blue"]).to_json()
    assert {each["answer"] for each in expected["answers"]} == {"Red", "blue"}
    for choices in (["Red", "blue"], "Red, blue", '["Red", "blue"]'):
        assert ask(server, choices=choices).json() == expected
    assert "not trained on 'teal'" in ask(server, choices="red,teal").json()["error"]


def test_an_answer_without_its_evidence_is_otherwise_the_same(answerer):
    whole, lean = (answerer.answer(PHOTO, QUESTION, evidence=each) for each in (True, False))
    assert whole.evidence is not None
    assert lean.to_json(attention=True) == whole.to_json(attention=True) | {"evidence": None}
