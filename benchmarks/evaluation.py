"""Times evaluation of a run's test split from the feature store, input included.

python -m benchmarks.evaluation WORKDIR
"""

import json
import sys

from ml_collections import ConfigDict

from benchmarks.limit import gigaflops, share_of_limit
from benchmarks.timing import seconds
from coatt_jax.devices import process
from coatt_jax.storage import Folder, default_cache


def main() -> None:
    process.restart_with_settings()
    process.cache_compilations(default_cache())
    from coatt_jax.devices.mesh import data_mesh, replicate
    from coatt_jax.devices.stopping import StopRequest
    from coatt_jax.features.extract import extract
    from coatt_jax.inference.evaluation import Evaluator
    from coatt_jax.jobs.data import load_dataset
    from coatt_jax.pipeline.corpus import encode
    from coatt_jax.pipeline.feed import Feed
    from coatt_jax.workdir.saved import SavedModel

    run = Folder(sys.argv[1])
    config, saved = ConfigDict(run.read_json("config.json")), SavedModel.open(run)
    dataset = load_dataset(config)
    corpus = encode(dataset, {"test": dataset.test}, saved.words, saved.answers, saved.max_words)
    feed = Feed(extract(corpus.images, saved.encoder, config.cache_dir), data_mesh())
    evaluator = Evaluator(saved.module, corpus, feed, config.train.batch_size, StopRequest())
    variables, test = replicate(feed.mesh, saved.variables), corpus.splits["test"]
    taken = seconds(lambda: evaluator.predict(variables, test).confidence, 1, 3, warm_ups=1)
    rate, words, images = len(test) / taken, int((test.tokens > 0).sum()), len(corpus.images)
    work = gigaflops(config.model.attention, saved.encoder.channels, words, images, train=False)
    print(json.dumps({"workdir": str(run), "questions_per_s": rate} | share_of_limit(work / taken)))


if __name__ == "__main__":
    main()
