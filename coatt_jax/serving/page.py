"""The page's routes. The browser sends its photo with each question, so the server keeps none."""

from pathlib import Path

from anyio import CapacityLimiter, to_thread
from PIL import Image
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from coatt_jax.hashes import digest
from coatt_jax.inference.answerer import Answerer
from coatt_jax.photos.decoding import MAX_PIXELS, load_image
from coatt_jax.report import heat, markup
from coatt_jax.serving import forms, gate
from coatt_jax.serving.about import About
from coatt_jax.text.tokenizer import MAX_QUESTION_CHARACTERS

PHOTO_BOX, SMALL_BOX, THUMBNAIL_BOX = (640, 640), (360, 360), (128, 128)


def routes(answerer: Answerer, about: About, turns: CapacityLimiter) -> list[BaseRoute]:
    # By content, so that a page left open cannot be answered from another server's example.
    examples = {digest(sample.photo): sample.photo for sample in about.samples}
    home = _home(answerer.saved.answers.answers, about)

    async def chosen(form: FormData) -> bytes:
        if "example" not in form:
            return await forms.photo(form)
        if (file := examples.get(forms.text(form, "example"))) is None:
            raise HTTPException(404, "The server no longer offers this example. Reload the page.")
        return file

    async def index(_: Request) -> HTMLResponse:
        return HTMLResponse(home)

    async def preview(request: Request) -> HTMLResponse:
        async with request.form() as form:
            file = await chosen(form)
        return HTMLResponse(await to_thread.run_sync(_preview, file, limiter=turns))

    async def answer(request: Request) -> HTMLResponse:
        async with request.form() as form:
            asked = await chosen(form), forms.question(form)
        return HTMLResponse(await to_thread.run_sync(_answer, answerer, *asked, limiter=turns))

    return [
        Route("/", index),
        Route("/page/preview", preview, methods=["POST"]),
        Route("/page/answer", answer, methods=["POST"]),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]


def _home(answers: list[str], about: About) -> str:
    return markup.fill(
        "page_home.html",
        description=about.description,
        card=about.card,
        answers=answers,
        examples=[
            (digest(file), _shown(file, THUMBNAIL_BOX), question)
            for file, question in about.samples
        ],
        gate=gate,
        megapixels=MAX_PIXELS // 10**6,
        characters=MAX_QUESTION_CHARACTERS,
    )


def _preview(file: bytes) -> str:
    """The photo as the model gets it. A browser cannot show TIFF, HEIC or DICOM."""
    return markup.fill("page_preview.html", photo=_shown(file, PHOTO_BOX))


def _answer(answerer: Answerer, file: bytes, question: str) -> str:
    photo = load_image(file)
    answer, large = answerer.answer(photo, question), heat.fit(photo, *PHOTO_BOX)
    small = heat.fit(large, *SMALL_BOX)
    return markup.fill("page_answer.html", answer=answer, large=large, small=small)


def _shown(file: bytes, box: tuple[int, int]) -> Image.Image:
    return heat.fit(load_image(file, at_least=max(box)), *box)
