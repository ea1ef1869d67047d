"""Which device takes which questions. All are padded to the fullest, so none should be fuller."""

import numpy as np

# What an image and a question add to a shard's load, in words. These even out all three on COCO-QA.
IMAGE, QUESTION = 10, 5
_FULL = 1 << 40  # The load of a shard that takes no more questions.


def assign_shards(
    images: np.ndarray, lengths: np.ndarray, shard_count: int, shard_size: int
) -> np.ndarray:
    """[batches, shard_count, shard_size] indices into each batch, with -1 for padding.

    `images` and `lengths` are [batches, questions], with -1 in `images` for padding. Shards get
    about as many images and words each, by longest-processing-time scheduling: the images with
    the most questions go first, each to the shard with the least load so far. An image is split
    only when that shard cannot hold all its questions. All batches are scheduled together.
    """
    batch_count, size = images.shape
    costs, question_counts = lengths + QUESTION, (images >= 0).sum(1)
    order, group_ends = _sort_by_image_load(images, costs)
    # Questions are addressed by flat positions in that order.
    cumulative_cost = np.concatenate([[0], costs.take(order).cumsum()])
    position = np.arange(batch_count) * size
    end_of_batch, first_shard = position + question_counts, np.arange(batch_count) * shard_count
    loads = np.zeros((batch_count, shard_count), np.int64)
    filled, segments = np.zeros(loads.size, np.int64), []
    while (position < end_of_batch).any():
        shard = first_shard + loads.argmin(1)
        offset = filled[shard]
        end = np.minimum(group_ends.take(position, mode="clip"), end_of_batch)
        end = np.minimum(end, position + shard_size - offset)
        segments.append((position, end - position, shard * shard_size + offset))
        filled[shard] = offset = offset + end - position
        added = IMAGE + cumulative_cost[end] - cumulative_cost[position]
        loads.ravel()[shard] += added + _FULL * (offset == shard_size)
        position = end
    sources, counts, targets = np.moveaxis(np.array(segments), 1, 0).reshape(3, -1)
    within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    indices = np.full((batch_count, shard_count, shard_size), -1)
    indices.ravel()[targets.repeat(counts) + within] = order[sources.repeat(counts) + within] % size
    return indices


def _sort_by_image_load(images: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat order of the questions, and for each position in it the end of its image's group.

    Within a batch, groups descend by question count, then cost, then first index.
    """
    batch_count, size = images.shape
    keys = np.sort(images.astype(np.int64) * size + np.arange(size))
    indices = (keys % size + size * np.arange(batch_count)[:, None]).ravel()
    starts = np.flatnonzero(np.diff(keys // size, prepend=-2))
    counts, first = np.diff(starts, append=images.size), indices[starts]
    group_costs = np.add.reduceat(costs.take(indices), starts)
    rank = np.where(images.take(first) < 0, 0, counts * (group_costs.max() + 1) + group_costs)
    rank = rank * size + first % size
    groups = np.argsort(first // size * (rank.max() + 1) - rank)
    counts = counts[groups]
    ends = counts.cumsum()
    order = indices[(starts[groups] - ends + counts).repeat(counts) + np.arange(images.size)]
    return order, ends.repeat(counts)
