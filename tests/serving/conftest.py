import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

import coatt_jax
from coatt_jax.serving.about import About
from coatt_jax.serving.demo import Server, application

# The command line, in a process that notes and refuses any attempt to look up or reach a host.
WATCHED = """
import sys
from coatt_jax.main import run

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("Reached out:", event, arguments, file=sys.stderr, flush=True)
        raise OSError("refused by the test")

sys.addaudithook(watch)
run()
"""


@pytest.fixture(scope="session")
def answerer(quickstart_run):
    return coatt_jax.load(quickstart_run / "model")


@pytest.fixture(scope="session")
def server(quickstart_run, tmp_path_factory):
    """`coatt serve`. After the tests it must stop cleanly, having left and contacted nothing."""
    folder = tmp_path_factory.mktemp("server")
    temporary, log = folder / "tmp", folder / "log"
    temporary.mkdir()
    env = {**os.environ, "TMPDIR": str(temporary), "XDG_CACHE_HOME": str(folder / "cache")}
    command = [sys.executable, "-c", WATCHED, "serve", f"--model={quickstart_run}", "--port=0"]
    with log.open("w") as stderr, subprocess.Popen(command, env=env, stderr=stderr) as process:
        try:
            deadline = time.monotonic() + 300
            while "Serving on " not in log.read_text():
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            url = log.read_text().partition("Serving on ")[2].split()[0]
            yield SimpleNamespace(url=url, temporary=temporary)
            process.terminate()
            assert process.wait(60) == 0, log.read_text()
        finally:
            process.kill()
    assert "Reached out" not in log.read_text()
    assert "Traceback" not in log.read_text()
    assert not list(temporary.iterdir())


@pytest.fixture(scope="session")
def serving():
    """Runs a server in this process, for as long as a `with` block lasts."""

    @contextlib.contextmanager
    def running(answerer, about=None, port=0):
        server = Server(application(answerer, about or About()))
        with socket.create_server(("127.0.0.1", port)) as listener:
            port = listener.getsockname()[1]
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                yield SimpleNamespace(url=f"http://127.0.0.1:{port}", port=port)
            finally:
                server.should_exit = True
                thread.join()

    return running
