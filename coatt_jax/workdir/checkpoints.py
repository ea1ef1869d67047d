"""Checkpoints that are either whole or ignored.

Orbax's manager writes, commits and reads `checkpoints/STEP/`, on the disk or in a folder that is
mirrored to the bucket. Orbax restores a flipped bit without a word, and a bucket has no atomic
rename, so a manifest with a checksum of every file is written last.
"""

import functools
import json
import logging
import tempfile
import time
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from coatt_jax.errors import UserError
from coatt_jax.storage import Folder, require_space
from coatt_jax.workdir.history import History

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
KEEP = 2
METADATA_BYTES = 1 << 20
_log = logging.getLogger(__name__)


def _named(tree: Any) -> dict[str, Any]:
    """Leaves by their paths, so that the format does not depend on the classes that hold them."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in leaves}


class Checkpoints:
    def __init__(self, workdir: Folder) -> None:
        self.folder = workdir / "checkpoints"
        self.seconds_to_save = 0.0  # Of the latest save.
        self._scratch = tempfile.TemporaryDirectory()
        self._root = self.folder.local or Path(self._scratch.name)
        self._disk = Folder(self._root)

    @functools.cached_property
    def _manager(self) -> ocp.CheckpointManager:
        """The state is the same on every host, so this one saves it without the others."""
        me = jax.process_index()
        alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
        handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone, use_compression=False)
        options = ocp.CheckpointManagerOptions(
            create=False,
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,  # `Writer`'s thread also makes the manifest.
            multiprocessing_options=alone,
        )
        self._root.mkdir(parents=True, exist_ok=True)
        return ocp.CheckpointManager(self._root, options=options, item_handlers={"arrays": handler})

    def _found(self) -> dict[int, bool]:
        """Each step that has files, and whether it has a manifest."""
        names = self.folder.sizes()
        steps = {name.partition("/")[0] for name in names}
        return {int(step): f"{step}/{MANIFEST}" in names for step in steps if step.isdecimal()}

    def steps(self) -> list[int]:
        return sorted(step for step, whole in self._found().items() if whole)

    def save(self, step: int, arrays: Any, history: History) -> None:
        start, target, saved = time.monotonic(), self.folder / str(step), self._disk / str(step)
        self._remove(step)
        # On a full disk, Orbax's threads would each end in a traceback.
        size = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(arrays)) + METADATA_BYTES
        require_space(
            self._root, size, "A checkpoint", "choose another --workdir; earlier ones are intact"
        )
        try:
            self._manager.reload()
            items = ocp.args.Composite(arrays=ocp.args.PyTreeSave(_named(arrays)))
            self._manager.save(step, args=items, force=True)
            sums = {}
            for name in saved.sizes():
                sums[name] = zlib.crc32(content := saved.read(name))
                if target.local is None:
                    target.write(name, content)
            manifest = {"format_version": FORMAT_VERSION, "crc32": sums, "history": history}
            target.write_json(MANIFEST, manifest)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            self._remove(step)
            raise UserError(
                f"Could not save a checkpoint in {target}: {str(error)[:300]}\nEarlier ones are "
                "intact. If the disk is full, free some space and run the same command again."
            ) from error
        # Older ones go only now that this one has its manifest.
        kept = [other for other in self.steps() if other <= step][-KEEP:]
        for other in self._found().keys() - kept:
            self._remove(other)
        self.seconds_to_save = time.monotonic() - start

    def _remove(self, step: int) -> None:
        (self.folder / str(step)).remove(MANIFEST)
        for folder in (self.folder, self._disk):
            (folder / str(step)).clear()

    def restore(self, like: Any) -> tuple[Any, History] | None:
        """The newest sound checkpoint, as NumPy arrays in the structure of `like`."""
        steps, wanted = self.steps(), _named(like)
        for step in reversed(steps):
            if (history := self._fetch(step)) is None:
                _log.warning("The checkpoint of step %d is damaged; it is passed over", step)
                continue
            for newer in (other for other in self._found() if other > step):
                self._remove(newer)
            items = ocp.args.Composite(arrays=ocp.args.PyTreeRestore())
            stored = self._manager.restore(step, args=items)["arrays"]
            if jax.tree.map(np.shape, stored) != {name: x.shape for name, x in wanted.items()}:
                raise UserError(
                    f"{self.folder} holds another module or optimizer. Choose another workdir."
                )
            return jax.tree.unflatten(jax.tree.structure(like), map(stored.get, wanted)), history
        if steps:
            raise UserError(
                f"Every checkpoint in {self.folder} is damaged. Restore one from a copy, or "
                "delete that folder to train from the start."
            )
        return None

    def _fetch(self, step: int) -> History | None:
        """Brings the files to the disk. Gives None unless they all match their checksums."""
        source = self.folder / str(step)
        try:
            manifest = json.loads(source.read(MANIFEST))
        except ValueError:
            return None
        if manifest["format_version"] != FORMAT_VERSION:
            raise UserError(f"{source} was saved by a newer coatt_jax. Upgrade to resume it.")
        for name, expected in manifest["crc32"].items():
            if not source.exists(name) or zlib.crc32(content := source.read(name)) != expected:
                return None
            if source.local is None:
                (self._disk / str(step)).write(name, content)
        return manifest["history"]
