"""A stand-in for a cloud bucket: `bucket:///abs/dir` keeps its objects in /abs/dir.

It has a bucket's limits. An object appears whole or not at all; there is no append, rename or
lock; a directory is only a prefix of objects' names. Importing this module registers the
protocol. In another process, start Python with `PYTHON_WITH_BUCKET`, then a module:

    subprocess.run([*PYTHON_WITH_BUCKET, "coatt_jax.main", "--config=quickstart", ...])
"""

import contextlib
import io
import sys
import uuid
from pathlib import Path

import fsspec

PYTHON_WITH_BUCKET = [
    sys.executable,
    "-c",
    f"import runpy, sys; runpy.run_path({__file__!r}); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)",
]
_UPLOAD = ".uploading"


class _Upload(io.BytesIO):
    """Nothing is visible until the file is closed without an error."""

    def __init__(self, path):
        super().__init__()
        self._path = path

    def __exit__(self, kind, *_):
        if kind is None:
            self.close()
        super().close()

    def close(self):
        if not self.closed:
            hidden = self._path.with_name(uuid.uuid4().hex + _UPLOAD)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            hidden.write_bytes(self.getvalue())
            hidden.replace(self._path)
        super().close()


def _is_object(path):
    return path.suffix != _UPLOAD and path.is_file()


class BucketFileSystem(fsspec.AbstractFileSystem):
    protocol = "bucket"
    root_marker = "/"

    def info(self, path, **_):
        path = Path(self._strip_protocol(path))
        if _is_object(path):
            return {"name": str(path), "size": path.stat().st_size, "type": "file"}
        if path.is_dir() and any(map(_is_object, path.rglob("*"))):
            return {"name": str(path), "size": 0, "type": "directory"}
        raise FileNotFoundError(path)

    def ls(self, path, detail=True, **_):
        own = self.info(path)
        found = [own] if own["type"] == "file" else []
        for child in sorted(Path(own["name"]).glob("*")):
            with contextlib.suppress(FileNotFoundError):
                found.append(self.info(str(child)))
        return found if detail else [info["name"] for info in found]

    def _open(self, path, mode="rb", **_):
        if mode == "wb":
            return _Upload(Path(path))
        if mode != "rb":
            raise NotImplementedError(f"A bucket cannot open an object in mode {mode}")
        if not _is_object(Path(path)):
            raise FileNotFoundError(path)
        file = io.BytesIO(Path(path).read_bytes())
        file.size = len(file.getvalue())
        return file

    def rm_file(self, path):
        path = Path(self._strip_protocol(path))
        if not _is_object(path):
            raise FileNotFoundError(path)
        path.unlink()

    def mv(self, *_, **__):
        raise NotImplementedError("A bucket cannot rename an object")


fsspec.register_implementation("bucket", BucketFileSystem, clobber=True)
