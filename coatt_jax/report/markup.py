"""The templates of the report, the card and the page. Pictures are inlined, text is escaped."""

import base64
import io
import re
from typing import Any

import jinja2
from PIL import Image

from coatt_jax.report import heat


def _data_url(image: Image.Image) -> str:
    file = io.BytesIO()
    # Without the photo's own comment, which Pillow would copy.
    image.save(file, "JPEG", quality=82, comment=b"")
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _markdown(text: str) -> str:
    """One line that Markdown shows as it is, making no link, tag or table cell of it."""
    return re.sub(r"[\\`*_\[\]<>|~&#$@:!]|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))


def _score(percent: float | None) -> str:
    """To the two places of `results.json`: fewer would round it twice."""
    return "–" if percent is None else f"{percent:.2f}"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("coatt_jax.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    data_url=_data_url, markdown=_markdown, score=_score, thousands="{:,}".format
)
_templates.globals.update(heat=heat, zip=zip)


def fill(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
