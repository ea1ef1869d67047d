"""Serves the demo page and the HTTP API."""

import contextlib
import logging
import socket

import uvicorn
from anyio import CapacityLimiter
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from coatt_jax.errors import Stopped, UserError
from coatt_jax.inference.answerer import Answerer
from coatt_jax.serving import api, gate, page
from coatt_jax.serving.about import About

_log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 3
# Further requests wait their turn: a photo at the pixel limit decodes to a third of a gigabyte.
ANSWERS_AT_ONCE = 4


def serve(
    answerer: Answerer, about: About | None = None, *, host: str = "127.0.0.1", port: int = 7860
) -> None:
    """Blocks until SIGINT or SIGTERM. Port 0 picks a free one; the URL is logged once ready."""
    with _listen(host, port) as listener:
        server = Server(application(answerer, about or About()))
        answerer.warm_up()
        # Uvicorn finishes the requests in hand, then passes the signal to its usual handler.
        with contextlib.suppress(Stopped, KeyboardInterrupt):
            server.run([listener])


def application(answerer: Answerer, about: About) -> Starlette:
    turns = CapacityLimiter(ANSWERS_AT_ONCE)
    return Starlette(
        routes=api.routes(answerer, turns) + page.routes(answerer, about, turns),
        middleware=[Middleware(gate.Gate)],
        exception_handlers={UserError: gate.refusal, HTTPException: gate.refusal},
    )


class Server(uvicorn.Server):
    def __init__(self, app: Starlette) -> None:
        super().__init__(
            uvicorn.Config(
                app, log_config=None, log_level="error", timeout_graceful_shutdown=SHUTDOWN_SECONDS
            )
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or []:
            host, port = listener.getsockname()[:2]
            _log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)


def _listen(host: str, port: int) -> socket.socket:
    if not host or not 0 <= port <= 65535:
        raise UserError("--host must name an address, and --port must be from 0 to 65535.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from error
    # Connections inherit this. Without it, each reply on a kept-alive one waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
