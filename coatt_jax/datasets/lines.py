"""Text files with one item on each line."""

from pathlib import Path

from coatt_jax.errors import UserError


def read_text(path: Path, encoding: str) -> str:
    """The file's text, with Unix line ends and no byte-order mark."""
    remedy = (
        "Save it as UTF-8, or name its encoding, as in --config.data.encoding=cp1252 or utf-16."
    )
    try:
        text = path.read_text(encoding)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except LookupError as error:
        raise UserError(f"--config.data.encoding={encoding} names no text encoding.") from error
    except UnicodeError as error:
        line = getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n") + 1
        raise UserError(f"{path}, line {line}: not {encoding} text. {remedy}") from error
    if text.count("\0", 0, 200) > len(text[:200]) // 4:
        raise UserError(f"{path} is not {encoding} text: it holds zero bytes. {remedy}")
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\0", "")


def read_lines(path: Path, encoding: str) -> list[str]:
    """The file's trimmed lines, without the blank ones at its end."""
    text = read_text(path, encoding).rstrip()
    return [line.strip() for line in text.split("\n")] if text else []
