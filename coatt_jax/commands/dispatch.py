"""Hands each command to its job. Heavy libraries are imported only after the flags are checked."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from absl.flags import FlagValues

from coatt_jax.config import load_config, run_name
from coatt_jax.devices import backend, process
from coatt_jax.devices.stopping import StopRequest
from coatt_jax.errors import UserError
from coatt_jax.storage import Folder, local_cache

_ASKING = ("image", "question", "plot", "table", "image_dir", "output")
# The flags that each needs, and those that it may take.
_WAYS_TO_ASK = (
    ({"image", "question"}, {"plot"}),
    ({"table"}, {"image_dir", "output"}),
    ({"image_dir", "question"}, {"output"}),
)
_log = logging.getLogger(__name__)


def dispatch(
    command: str, given: FlagValues, overrides: dict[str, Any], stop: StopRequest
) -> Iterable[str]:
    """Returns what the command prints, in pieces."""
    _check(command, given)
    photos = {"data.image_dir": given.image_dir} if given.image_dir else {}
    config = load_config(given.config or "custom", overrides | photos)
    name = run_name(given.config) if command != "eval" else f"eval-{Path(given.table).stem}"
    location = given.workdir or f"runs/{name}"
    if given.dry_run:  # Before any `Folder`: one in a bucket looks up credentials when created.
        from coatt_jax.jobs.dry_run.summary import summarize_run

        return [summarize_run(config, location if command == "train" else None)]
    workdir = Folder(location)
    if command == "score":
        from coatt_jax.jobs.score import score

        return [_json(score(config, given.predictions))]
    process.cache_compilations(local_cache(config.cache_dir))
    from coatt_jax.devices import hosts

    if given.distributed or given.coordinator:
        hosts.join(given.coordinator, given.processes, given.process_id, config.device)
        if not hosts.is_leader():
            logging.getLogger("coatt_jax").setLevel(logging.WARNING)
    _log.info("Computing on %s", backend.require(config.device))
    printed = ""
    match command:
        case "train":
            from coatt_jax.jobs.train import train

            train(config, workdir, stop, profile=given.profile)
        case "prepare":
            from coatt_jax.jobs.prepare import prepare

            printed = "".join(f"{line}\n" for line in prepare(config, stop))
        case "eval":
            from coatt_jax.jobs.evaluate import evaluate
            from coatt_jax.workdir.saved import SavedModel

            saved = SavedModel.open(Folder(given.model)).for_this_machine()
            results = evaluate(saved, config, workdir, stop, given.table or None)
            printed = _json(results.get("test", {}))
        case "table":
            from coatt_jax.jobs.table import table

            printed = table(given.config, given.rows, given.seeds, overrides, workdir, stop)
        case "predict":
            from coatt_jax.jobs import predict

            ranking = {
                name: given[name].value for name in ("top", "choices") if given[name].present
            }
            model, output = given.model, Path(given.output).expanduser() if given.output else None
            if given.table:
                return [predict.predict_table(model, given.table, config, ranking, output)]
            if given.image_dir:
                return predict.predict_folder(
                    model, given.image_dir, given.question, ranking, output
                )
            printed = _json(
                predict.predict_one(model, given.image, given.question, ranking, given.plot)
            )
        case "export":
            from coatt_jax.jobs.export import export

            export(given.model, given.output)
        case "serve":
            from coatt_jax.jobs.serve import serve

            serve(given.model, given.examples, given.description, config, given.host, given.port)
    return [printed] if hosts.is_leader() else []


def _check(command: str, given: FlagValues) -> None:
    """The flags that go together, and outputs that would replace an input."""
    if command == "eval" and not (given.table or (given.config and given.workdir)):
        raise UserError("coatt eval needs --table, or else --config and --workdir.")
    named = {name for name in _ASKING if given[name].present}
    if command == "predict" and not any(
        needs <= named <= needs | takes for needs, takes in _WAYS_TO_ASK
    ):
        raise UserError(
            "coatt predict takes --image and --question, with --plot if you wish; "
            "or --table, with --image_dir and --output if you wish; "
            "or --image_dir and --question, with --output if you wish."
        )
    for output, source in (("output", "table"), ("plot", "image")):
        paths = [Path(getattr(given, name)).expanduser().resolve() for name in (output, source)]
        if given[output].value and paths[0] == paths[1]:
            raise UserError(f"--{output} would replace --{source}. Name another file.")


def _json(value: Any) -> str:
    return f"{json.dumps(value, indent=2, ensure_ascii=False)}\n"
