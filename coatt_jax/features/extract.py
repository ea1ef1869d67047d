"""From photos to their features, extracting only those that the store lacks."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from coatt_jax.encoders.encoder import Encoder, EncoderSpec
from coatt_jax.errors import Stopped, UserError, listing
from coatt_jax.features.fill import fill
from coatt_jax.features.reader import Features
from coatt_jax.features.store import Store, writing
from coatt_jax.photos.survey import open_key_cache, photo_keys

_STOPPED = "Stopped before all features were extracted. The same command goes on from there."
_log = logging.getLogger(__name__)


class Team(NamedTuple):
    """The hosts that share the work. All pass the same photos, and all end in the same way."""

    host: int = 0
    hosts: int = 1
    from_each: Callable[[Callable[[], Any]], list[Any]] = lambda work: [work()]

    def share(self, items: Iterable[str]) -> list[str]:
        return list(items)[self.host :: self.hosts]


ALONE = Team()


def identify(
    paths: Sequence[str],
    cache_dir: str,
    known: Mapping[str, str],
    team: Team = ALONE,
    stopping: Callable[[], bool] = bool,
) -> list[str]:
    """Each photo's key in the store. A host reads only its share, less those that are `known`.

    A file is checked as it is hashed, so that one error lists the bad ones before any extraction.
    """

    def read() -> tuple[list[str], list[str]]:
        mine = team.share(paths)
        unknown = (path for path in mine if path not in known)
        keys, problems = photo_keys(unknown, cache_dir, stopping, check=True)
        return [known.get(path) or keys.get(path, "") for path in mine], list(problems.values())

    shares, problems = zip(*team.from_each(read), strict=True)
    _refuse(chain.from_iterable(problems))
    return [shares[i % team.hosts][i // team.hosts] for i in range(len(paths))]


def extract(
    paths: Sequence[str],
    spec: EncoderSpec,
    cache_dir: str,
    *,
    keys: Sequence[str] = (),
    team: Team = ALONE,
    stopping: Callable[[], bool] = bool,
) -> Features:
    """The features of `paths`, in their order. `keys` are what `identify` gave, if it has run."""
    keys = keys or identify(paths, cache_dir, {}, team, stopping)
    store = Store(cache_dir, spec.fingerprint, spec.shape)
    photos = dict(zip(keys, paths, strict=True))
    places: dict[str, tuple[str, int]] = {}
    mine: dict[str, str] = {}

    def plan() -> int:
        places.update(store.locate(list(photos)))
        lacking = len(photos) - len(places)
        _require_space(store, lacking, (shard for shard, _ in places.values()), team.hosts)
        # Dealt from all the photos, since hosts may see a store that another run is filling.
        mine.update({key: photos[key] for key in team.share(photos) if key not in places})
        return lacking

    def require_all() -> None:
        places.update(store.locate(list(photos)))
        if absent := len(photos) - len(places):
            raise UserError(
                f"{absent:,} images that another host extracted are not in {store.folder}. "
                "cache_dir must be shared by all hosts: name a bucket or a network disk with "
                "--config.cache_dir=..."
            )

    if any(team.from_each(plan)):
        team.from_each(lambda: _extract_share(store, spec, mine, cache_dir, stopping))
        team.from_each(require_all)
    return Features(store, keys, places)


def _extract_share(
    store: Store,
    spec: EncoderSpec,
    share: Mapping[str, str],
    cache_dir: str,
    stopping: Callable[[], bool],
) -> None:
    if not share:
        return
    _log.info("Extracting features of %d images into %s", len(share), store.folder)
    with writing(store.folder):
        if not store.folder.exists("encoder.json"):
            store.folder.write_json("encoder.json", spec.to_json())
    hashes = open_key_cache(cache_dir)
    if errors := fill(store, Encoder(spec), share, hashes, stopping):
        hashes.save()  # The new key of a photo that changed, perhaps with the same stamp.
        _refuse(errors)
    if stopping():
        raise Stopped(_STOPPED)


def _require_space(store: Store, lacking: int, shards: Iterable[str], hosts: int) -> None:
    """A disk must hold every new row. From a bucket, a host will copy at least its share."""
    if store.folder.local:
        store.require_space(lacking)
    else:
        rows = Counter(shards)
        staged = sum(count for shard, count in rows.items() if Path(store.path(shard)).exists())
        store.require_space((lacking + rows.total()) // hosts - staged)


def _refuse(problems: Iterable[str]) -> None:
    if listed := sorted(problems):
        raise UserError(
            f"{len(listed):,} of the photos cannot be read. Restore them, or leave out their "
            f"questions with --config.data.skip_bad_rows=True:\n{listing(listed)}"
        )
