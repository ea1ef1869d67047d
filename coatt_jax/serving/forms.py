"""The fields of a request's form, checked."""

import csv

from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException

from coatt_jax.datasets.tables.cells import as_list
from coatt_jax.errors import UserError
from coatt_jax.serving.gate import MAX_UPLOAD_BYTES, TOO_LARGE
from coatt_jax.text import check_question

_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def check_names(form: FormData, names: tuple[str, ...]) -> None:
    for name in form:
        if name not in names:
            raise UserError(f"There is no field {name[:40]!r}. There are {', '.join(names)}.")
        if len(form.getlist(name)) > 1 and name != "choices":
            raise UserError(f"The field {name} is given more than once.")


async def photo(form: FormData) -> bytes:
    file = form.get("image")
    if not isinstance(file, UploadFile):
        raise UserError("Send the photo as a multipart file named image: curl -F image=@photo.jpg")
    if (file.size or 0) > MAX_UPLOAD_BYTES:
        raise HTTPException(413, TOO_LARGE)
    return await file.read()


def question(form: FormData) -> str:
    check_question(asked := text(form, "question"))
    return asked


def top(form: FormData) -> int | None:
    if "top" not in form:
        return None
    given = text(form, "top").strip()
    if not (given.isdecimal() and len(given) < 10 and int(given) > 0):
        raise UserError("The field top must be a whole number, 1 or more.")
    return int(given)


def attention(form: FormData) -> bool:
    if (wanted := _FLAGS.get(text(form, "attention", "false").lower())) is None:
        raise UserError("The field attention must be true or false.")
    return wanted


def choices(form: FormData) -> list[str] | None:
    """One field for each choice, or one field that lists them as JSON or parted by commas."""
    given = form.getlist("choices")
    if len(given) == 1:
        listed = text(form, "choices")
        given = as_list(listed, plural=False) or next(
            csv.reader(listed.splitlines() or [""], skipinitialspace=True)
        )  # type: ignore[assignment]
    if not all(isinstance(each, str) for each in given):
        raise UserError("The field choices must be text.")
    return list(map(str, given)) if "choices" in form else None


def text(form: FormData, name: str, default: str = "") -> str:
    if not isinstance(value := form.get(name, default), str):
        raise UserError(f"The field {name} must be text, not a file.")
    return value
