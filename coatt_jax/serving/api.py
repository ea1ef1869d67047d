"""The HTTP API: POST /api/answer takes a multipart form and gives JSON, and GET /health."""

import functools

from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import BaseRoute, Route

from coatt_jax.inference.answerer import Answerer
from coatt_jax.serving import forms

_FIELDS = ("image", "question", "top", "attention", "choices")


def routes(answerer: Answerer, turns: CapacityLimiter) -> list[BaseRoute]:
    async def answer(request: Request) -> JSONResponse:
        if request.method != "POST":
            raise HTTPException(405, "Send a POST with image and question.", {"Allow": "POST"})
        async with request.form() as form:
            photo = await forms.photo(form)
            forms.check_names(form, _FIELDS)
            asked = forms.question(form), forms.choices(form), forms.top(form)
            attention = forms.attention(form)
        ask = functools.partial(answerer.answer, photo, *asked, evidence=attention)
        found = await to_thread.run_sync(ask, limiter=turns)
        return JSONResponse(found.to_json(attention))

    return [Route("/api/answer", answer, methods=["POST", "GET"]), Route("/health", _health)]


async def _health(_: Request) -> JSONResponse:
    """It takes no turn, so a busy server still replies."""
    return JSONResponse({"status": "ok"})
