"""The extraction pipeline: decoding, encoding and writing overlap, each in its own threads."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice, takewhile

from tqdm import tqdm

from coatt_jax.encoders.encoder import Encoder, Pixels
from coatt_jax.errors import UserError
from coatt_jax.features.shards import EncodedBatch, write_shards
from coatt_jax.features.store import Store
from coatt_jax.features.threads import map_ahead
from coatt_jax.hashes import ContentHashes
from coatt_jax.photos.decoding import load_image
from coatt_jax.photos.survey import DECODE_THREADS, make_absolute

# On a CPU, further photos keep the cores busy while one is in a small layer. On an accelerator,
# one batch is transferred in and one out while a third is computed.
ENCODE_THREADS = 3
MAX_WARNINGS = 10

_log = logging.getLogger(__name__)


def fill(
    store: Store,
    encoder: Encoder,
    photos: Mapping[str, str],
    hashes: ContentHashes,
    stopping: Callable[[], bool],
) -> list[str]:
    """Stores `photos` (paths by key) until `stopping()`. Returns an error for each bad photo.

    `hashes` holds the keys by path. A bad photo is logged at once and does not stop the others.
    """
    errors: list[str] = []
    batch_size = min(encoder.batch_size, len(photos))

    def decode_photo(key: str) -> tuple[str, Pixels] | Exception:
        try:
            pixels = encoder.pixels(load_image(photos[key]))
            # After decoding, so that a change at any time since the hashing is detected.
            if hashes.revalidate(make_absolute(photos[key])) != key:
                raise UserError(f"{photos[key]} changed during the run.")
        except (UserError, OSError) as error:
            return error
        return key, pixels

    def drop_errors(results: Iterable[tuple[str, Pixels] | Exception]) -> Iterator:
        for result in tqdm(results, "Features", len(photos), unit="image", smoothing=0.05):
            if not isinstance(result, Exception):
                yield result
                continue
            errors.append(str(result))
            if len(errors) <= MAX_WARNINGS:
                _log.warning("%s The other photos are extracted before the run fails.", result)

    def encode_batch(batch: dict[str, Pixels]) -> EncodedBatch | None:
        if stopping():
            return None
        return EncodedBatch(list(batch), encoder.encode_batch(list(batch.values()), batch_size))

    keys = takewhile(lambda _: not stopping(), photos)
    max_pending = batch_size + 2 * DECODE_THREADS
    with closing(map_ahead(decode_photo, keys, DECODE_THREADS, max_pending)) as results:
        decoded = drop_errors(results)
        batches = iter(lambda: dict(islice(decoded, batch_size)), {})
        with closing(map_ahead(encode_batch, batches, ENCODE_THREADS)) as encoded:
            write_shards(store, filter(None, encoded))
    return errors
