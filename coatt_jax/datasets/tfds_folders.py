"""Where a prepared tensorflow-datasets set lies. Finding out does not import that library."""

import json
import os
import re
import shlex
from pathlib import Path

from coatt_jax.datasets.fetch.folder import DataFolder
from coatt_jax.datasets.settings import Origin
from coatt_jax.errors import UserError

_INFO = "dataset_info.json"


def find(origin: Origin, wanted: str) -> Path | None:
    """The folder of the newest prepared version that `name[/config][:version]` allows."""
    roots = [DataFolder.of(origin, "tfds").path]
    if (roots[0] / _INFO).exists():
        return roots[0]
    if not wanted:
        raise UserError("Name the set, as in --config.data.tfds_name=clevr.")
    if not origin.dir:
        roots.append(Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser())
    name, _, version = wanted.partition(":")
    for root in roots:
        found = [
            info.parent
            for info in (root / name).glob(f"**/{version or '*'}/{_INFO}")
            if re.fullmatch(r"\d+\.\d+\.\d+", info.parent.name)
        ]
        if len(variants := sorted({str(f.parent.relative_to(root)) for f in found})) > 1:
            raise UserError(f"Choose --config.data.tfds_name from: {', '.join(variants)}.")
        if found:
            return max(found, key=lambda folder: [int(n) for n in folder.name.split(".")])
    return None


def locate(origin: Origin, wanted: str) -> Path:
    if found := find(origin, wanted):
        return found
    root = str(DataFolder.of(origin, "tfds").path)
    # The `tfds build` command imports libraries that tensorflow-datasets does not install.
    builder = f"tfds.builder({json.dumps(wanted)}, data_dir={json.dumps(root, ensure_ascii=False)}"
    program = (
        f'import tensorflow_datasets as tfds; {builder}, file_format="array_record")'
        ".download_and_prepare()"
    )
    raise UserError(
        f"{wanted} is not prepared in {root}. Name its folder with --config.data.dir=..., or "
        "prepare it once, where TensorFlow is installed, with:\n"
        f"  {shlex.join(['python', '-c', program])}"
    )
