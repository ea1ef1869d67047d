"""Small data sets in the published formats, and a publisher on the loopback interface."""

import contextlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from coatt_jax.config.defaults import defaults


def make_config(tmp_path, name, **data):
    """A config that caches under `tmp_path` and downloads only if asked to."""
    config = defaults()
    config.cache_dir = str(tmp_path / "cache")
    config.data.update({"name": name, "download": False, **data})
    return config


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(folder)


def coco_qa_files():
    columns = {
        "img_ids": "9\n9\n25\n30\n",
        "questions": "what is it\nhow many\u00a0cats\nwhat color is it \\\nwhere is it\n",
        "answers": "cat\ntwo\nred\nroom\n",
        "types": "0\n1\n2\n3\n",
    }
    return {f"{s}/{name}.txt": text for s in ("train", "test") for name, text in columns.items()}


def vqa_files(prefix="v2_", task="OpenEnded", parts=("train2014", "val2014", "test2015")):
    files = {}
    for offset, part in enumerate(parts, 1):
        ids = [2**40 * offset + i for i in range(8)]
        choices = {"multiple_choices": ["red", "blue"]} if task == "MultipleChoice" else {}
        questions = [
            {"question_id": i, "image_id": i % 4, "question": "What color?", **choices} for i in ids
        ]
        files[f"{prefix}{task}_mscoco_{part}_questions.json"] = json.dumps(
            {"license": {"name": "none"}, "questions": questions}
        )
        annotations = [
            {
                "question_id": i,
                "question_type": "what color",
                "answer_type": "other",
                "multiple_choice_answer": "red",
                "answers": [{"answer": a, "answer_id": 1} for a in ["red"] * 9 + [str(i % 8)]],
            }
            for i in reversed(ids)
        ]
        if "test" not in part:
            name = f"{prefix}mscoco_{part}_annotations.json"
            files[name] = json.dumps({"annotations": annotations})
    return files


class Publisher(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.requests = []  # The file's name and the first byte asked for.
        self.ranges = True
        self.cut_after = None  # Every response breaks off after this many bytes.
        self.content_type = "application/octet-stream"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path[1:]
        first, _, last = self.headers.get("Range", "bytes=0-")[6:].partition("-")
        start = int(first)
        server.requests.append((name, start))
        if name not in server.files:
            return self.send_error(404)
        content, start = server.files[name], start if server.ranges else 0
        beyond = start >= len(content)
        self.send_response(416 if beyond else 206 if start else 200)
        if start:
            span = "*" if beyond else f"{start}-{len(content) - 1}"
            self.send_header("Content-Range", f"bytes {span}/{len(content)}")
        content = content[: int(last) + 1] if last else content
        self.send_header("Content-Length", str(len(content[start:])))
        self.send_header("Content-Type", server.content_type)
        self.end_headers()
        return self.wfile.write(content[start:][: server.cut_after])

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def publishing():
    with Publisher() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
