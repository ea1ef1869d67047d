"""The command line: which flags exist, and which each command takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from absl import flags
from ml_collections import config_flags

from coatt_jax.config.checks import require_key
from coatt_jax.config.defaults import defaults
from coatt_jax.errors import UserError


class Command(NamedTuple):
    does: str
    needs: tuple[str, ...]
    takes: tuple[str, ...]


_HOSTS = ("distributed", "coordinator", "processes", "process_id")
COMMANDS = {
    "train": Command(
        "Fetches data, extracts features, trains and scores. Run again, it resumes. The default.",
        ("config",),
        ("workdir", "dry_run", "profile", *_HOSTS),
    ),
    "prepare": Command(
        "Takes the data and feature steps alone.", ("config",), ("workdir", "dry_run", *_HOSTS)
    ),
    "eval": Command(
        "Scores a trained model on every row of --table, or on a config's test split.",
        ("model",),
        ("table", "image_dir", "config", "workdir", *_HOSTS),
    ),
    "score": Command("Scores anyone's test predictions.", ("config", "predictions"), ()),
    "predict": Command(
        "Answers --question about --image or every photo in --image_dir, or every row of --table.",
        ("model",),
        ("image", "question", "plot", "table", "image_dir", "output", "top", "choices"),
    ),
    "serve": Command(
        "Runs the demo page and its HTTP API.",
        ("model",),
        ("examples", "image_dir", "description", "host", "port"),
    ),
    "export": Command(
        "Writes a model as one jax.export artifact, which runs without this package.",
        ("model", "output"),
        (),
    ),
    "table": Command(
        "Runs the rows of one of the paper's tables.",
        ("config",),
        ("rows", "seeds", "workdir", *_HOSTS),
    ),
}


def define() -> flags.FlagValues:
    values = flags.FlagValues()
    for name, default, meaning in [
        ("config", "", "A file or a name, with variants after a colon: coco_qa:parallel,vgg."),
        ("workdir", "", "Where the run is kept; may be gs://. By default runs/CONFIG."),
        ("model", "", "The model/ folder of a finished run."),
        ("predictions", "", "VQA results JSON, a table, or one answer a line."),
        ("image", "", "A photo."),
        ("question", "", "A question about it."),
        ("plot", "", "A PNG file to draw the evidence and the attention in."),
        ("table", "", "A CSV, TSV, JSON, xlsx or Parquet file of images and questions."),
        (
            "image_dir",
            "",
            "The table's photos; by default, its folder. "
            "With --question, asks it about every photo in this folder.",
        ),
        (
            "output",
            "",
            "A CSV, xlsx or JSON file for the answers; by default, standard output. "
            "For export, the artifact.",
        ),
        ("examples", "", "A table of photos and questions, the first of which the page offers."),
        ("description", "", "What the model is for, to head the page."),
        ("host", "127.0.0.1", "The address to listen on."),
        ("rows", "ablations", "Which table: coco_qa, vqa, vqa_choice, ablations or all."),
        ("coordinator", "", "HOST:PORT of process 0, to join processes by hand."),
    ]:
        flags.DEFINE_string(name, default, meaning, flag_values=values)
    for name, number, lowest, highest, meaning in [
        ("top", 5, 1, None, "How many answers to rank."),
        ("port", 7860, 0, 65535, "The port to listen on."),
        ("seeds", 3, 1, None, "How many seeds to run for each row."),
        ("processes", 1, 1, None, "With --coordinator: how many processes there are."),
        ("process_id", 0, 0, None, "With --coordinator: which one this is, from 0."),
    ]:
        flags.DEFINE_integer(name, number, meaning, lowest, highest, flag_values=values)
    meaning = 'Answers to rank in place of the model\'s own: cat,dog,"red, dark".'
    flags.DEFINE_list("choices", None, meaning, flag_values=values)
    meaning = "Join the other hosts of this Cloud TPU slice or Slurm job."
    flags.DEFINE_bool("distributed", False, meaning, flag_values=values)
    meaning = (
        "Print the config, downloads, disk and device memory. Uses no network, writes nothing."
    )
    flags.DEFINE_bool("dry_run", False, meaning, flag_values=values)
    meaning = "Write a jax.profiler trace of a few training steps to WORKDIR/plugins/profile."
    flags.DEFINE_bool("profile", False, meaning, flag_values=values)
    return values


def usage() -> str:
    values = define()
    lines = ["Usage: coatt [COMMAND] FLAGS", "", "Commands"]
    for name, command in COMMANDS.items():
        optional = [f"[--{flag}]" for flag in command.takes if flag not in _HOSTS[1:]]
        lines.append(f"  {name:9}{command.does}")
        lines.append(f"  {'':9}{' '.join([*(f'--{flag}' for flag in command.needs), *optional])}")
    lines += ["", "Flags", f"  {'--config.KEY':15}Sets a config key: --config.train.epochs=10."]
    for name in values:
        default = f" By default {values[name].default}." if values[name].default else ""
        lines.append(f"  --{name:13}{values[name].help}{default}")
    return "\n".join(lines)


def parse(arguments: Sequence[str]) -> tuple[str, flags.FlagValues, dict[str, Any]]:
    """The command, its flags, and the config's overrides by their dotted keys."""
    values, keys = define(), flags.FlagValues()
    try:
        rest = values(["coatt", *arguments], known_only=True)
        for flag in rest:
            if flag.startswith("--config."):
                require_key(flag.removeprefix("--config.").partition("=")[0])
        for name in set(values) - {"config"}:  # So that a misspelt one can be suggested.
            keys[name] = values[name]
        config_flags.DEFINE_config_dict("config", defaults(), flag_values=keys, sys_argv=rest)
        words = keys(rest)[1:]
    except flags.Error as error:
        raise UserError(f"{error}\nSee coatt --help.") from None
    name = " ".join(words) or "train"
    if name not in COMMANDS:
        raise UserError(f"There is no command {name!r}. Choose from: {', '.join(COMMANDS)}.")
    command = COMMANDS[name]
    if missing := [f"--{flag}" for flag in command.needs if not values[flag].value]:
        raise UserError(f"coatt {name} needs {' and '.join(missing)}. See coatt --help.")
    allowed = {*command.needs, *command.takes}
    if extra := [f"--{flag}" for flag in values if values[flag].present and flag not in allowed]:
        raise UserError(f"coatt {name} does not take {' or '.join(extra)}. See coatt --help.")
    if values.process_id >= values.processes or (values.processes > 1 and not values.coordinator):
        raise UserError(
            "Give --coordinator=HOST:PORT, --processes=N and --process_id from 0 to N-1."
        )
    return name, values, config_flags.get_override_values(keys["config"])
