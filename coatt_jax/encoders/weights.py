"""Pretrained weights at a fixed revision, from the Hugging Face hub or a folder."""

import dataclasses
import errno
import hashlib
import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

import ml_dtypes  # noqa: F401  Teaches NumPy the bfloat16 that some checkpoints are saved in.
import numpy as np
import safetensors

from coatt_jax.errors import Stopped, UserError
from coatt_jax.storage import Folder, is_remote

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
FILES = (CONFIG, PREPROCESSOR, WEIGHTS, TOKENIZER, TOKENIZER_CONFIG)

CHOICES = (
    "--config.backbone takes `patches`, or a Hugging Face name or folder of VGG-16/19 "
    "(timm/vgg19.tv_in1k), ResNet-18/34/50/101/152 (timm/resnet50.a1_in1k, microsoft/resnet-50), "
    "SigLIP (google/siglip-base-patch16-224) or DINOv2 (facebook/dinov2-small). Join them with +."
)
_CONTENT = "sha256:"


class Tensors:
    """A safetensors file, read one float32 tensor at a time."""

    def __init__(self, path: str, source: str) -> None:
        self._source = source
        try:
            self._file = safetensors.safe_open(path, "numpy")
        except safetensors.SafetensorError as error:
            raise UserError(f"{WEIGHTS} of {source} is damaged ({error}). Replace it.") from error
        # A classifier saved by transformers has its backbone under the family's name.
        names = self._file.keys()
        self._names = {re.sub(r"^(resnet|dinov2|bert)\.", "", name): name for name in names}
        self.unread = set(self._names)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise self.mismatch(f"{name} is missing")
        self.unread.discard(name)
        return self._file.get_tensor(self._names[name]).astype(np.float32, copy=False)

    def rows(self, name: str, ids: np.ndarray) -> np.ndarray:
        """`self[name][ids]`, without reading a table that may take most of the file."""
        distinct, places = np.unique(ids, return_inverse=True)
        table = self._file.get_slice(self._names[name])
        return np.concatenate([table[i : i + 1] for i in distinct.tolist()], dtype="f4")[places]

    def mismatch(self, detail: str) -> UserError:
        return UserError(f"The weights of {self._source} do not fit its {CONFIG}: {detail}.")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A hub name with its commit, or a folder with the hash of its files."""

    name: str
    revision: str

    @classmethod
    def find(cls, name: str) -> "Checkpoint":
        """Pins a name. A cached revision is preferred, so that stored features stay valid."""
        if not is_hub_name(name):
            folder = Folder(name)
            return cls(str(folder.local or folder), _content_hash(folder))
        return cls(name, _from_hub(name, CONFIG, "main").parent.name)

    @property
    def is_folder(self) -> bool:
        return self.revision.startswith(_CONTENT)

    def open(self, file: str) -> IO[bytes]:
        if not self.is_folder:
            return _from_hub(self.name, file, self.revision).open("rb")
        if not Folder(self.name).exists(file):
            raise UserError(f"The backbone folder {self.name} has no {file}.")
        return Folder(self.name).open(file)

    def text(self, file: str) -> str:
        with self.open(file) as stream:
            return stream.read().decode("utf-8-sig")

    def json(self, file: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.text(file)))
        except UserError:
            raise
        except (ValueError, TypeError) as error:
            raise UserError(f"{file} of {self.name} is damaged ({error}). Replace it.") from error

    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer: Any = Tokenizer.from_str(self.text(TOKENIZER))
        # Callers handle long texts themselves. transformers installs tokenizers 0.x.
        if not hasattr(tokenizer, "compile"):
            tokenizer.no_truncation()
            return tokenizer
        tokenizer.truncation = None
        return tokenizer.compile()

    def tensors(self) -> Tensors:
        if not self.is_folder:
            return Tensors(str(_from_hub(self.name, WEIGHTS, self.revision)), self.name)
        folder = self._unchanged_folder()
        if folder.local:
            return Tensors(str(folder.local / WEIGHTS), self.name)
        with tempfile.NamedTemporaryFile() as copy, folder.open(WEIGHTS) as stream:
            shutil.copyfileobj(stream, copy)
            copy.flush()
            return Tensors(copy.name, self.name)  # Its memory map outlives the file.

    def copy_to(self, target: Folder) -> None:
        """Copies a folder checkpoint's files."""
        folder = self._unchanged_folder()
        for file in FILES:
            if folder.exists(file):
                target.write(file, folder.read(file))
            else:
                target.remove(file)

    def _unchanged_folder(self) -> Folder:
        folder = Folder(self.name)
        if _content_hash(folder) != self.revision:
            raise UserError(
                f"The backbone in {folder} has changed since this model's features were made. "
                "Restore its files, or train again in a new workdir."
            )
        return folder


def is_hub_name(name: str) -> bool:
    """False for a directory on a disk or in a bucket. Refuses a `name` that is neither."""
    in_bucket = is_remote(name) and not name.startswith("http")
    if in_bucket or (name and Path(name).expanduser().is_dir()):
        return False
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise UserError(f"There is no backbone or folder named {name!r}. {CHOICES}")
    return True


def find_cached_file(name: str, file: str, revision: str = "main") -> Path | None:
    """Looks in the Hugging Face cache, with no network call."""
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(name, file, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def _content_hash(folder: Folder) -> str:
    present = [file for file in FILES if folder.exists(file)]
    if missing := [file for file in (CONFIG, WEIGHTS) if file not in present]:
        raise UserError(f"The backbone folder {folder} has no {' or '.join(missing)}.")
    digest = hashlib.sha256()
    for file in present:
        with folder.open(file) as stream:
            hashlib.file_digest(stream, lambda: digest)  # type: ignore[call-overload]
    return _CONTENT + digest.hexdigest()


def _from_hub(name: str, file: str, revision: str) -> Path:
    """The cached file, downloaded only if it is not there."""
    import huggingface_hub as hub

    try:
        cached = find_cached_file(name, file, revision)
        return cached or Path(hub.hf_hub_download(name, file, revision=revision))
    except Stopped:
        raise
    except Exception as error:  # The hub's client passes on its transports' own errors.
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise UserError(f"No space is left for {name}. Free some, or set HF_HOME.") from error
        raise UserError(
            f"Cannot get {file} of {name} from the Hugging Face hub ({type(error).__name__}). "
            f"Check the name and the connection. {CHOICES}"
        ) from error
