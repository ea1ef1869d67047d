import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.launch import stand_ins

LAUNCH = Path(__file__).parents[2] / "launch"
# A shell's background job ignores Ctrl-C. A `preexec_fn` would fork all of a large test process.
INTERRUPTIBLE = [shutil.which("env"), "--default-signal=INT"]
# With the stand-ins, these are the whole PATH: a real gcloud, curl or shutdown is out of reach.
TOOLS = [
    "bash",
    "sh",
    "cat",
    "cp",
    "dirname",
    "gzip",
    "ln",
    "mkdir",
    "mv",
    "rm",
    "sed",
    "tar",
    "timeout",
    "touch",
    "wc",
]
SHELL_STAND_INS = {
    "hostname": 'echo "$HOST"',
    "sleep": f"exec {shutil.which('sleep')} $(($1 * 2))e-2",
    "snap": "exit 1",
    "sudo": 'exec "$@"',
    "df": 'echo Avail; [ -e "$WORLD/faults/disk" ] && echo 10GB || echo 2000000GB',
    "du": 'echo "0GB cache"',
    "mount": 'echo "$*" >>"$WORLD/mounts"',
    "umount": 'echo "$*" >>"$WORLD/mounts"',
    "shutdown": 'echo "$*" >>"$HOME/shutdown"; [ "$2" != now ] || touch "$HOME/off"',
    "curl": """echo 'to=$UV_UNMANAGED_INSTALL; mkdir "$to"; ln -s "$WORLD/bin/uv" "$to"'""",
    "uv": """
        echo "$*" >>"$WORLD/uv"
        [ "$1" = venv ] && exec mkdir -p .venv/bin
        [ -e "$WORLD/faults/install" ] && { echo "no wheel for libtpu"; exit 2; }
        [ -e constraints.txt ] && ln -s "$WORLD/bin/coatt" .venv/bin
    """,
}


class World:
    """A checkout, and a cloud and a cluster that run their jobs as local processes."""

    def __init__(self, root):
        self.root, self.launchers = root, []
        for folder in ["bin", "faults", "bucket", "checkout/coatt_jax", "checkout/configs"]:
            (root / folder).mkdir(parents=True)
        for name in [
            "pyproject.toml",
            "constraints.txt",
            "README.md",
            "configs/coco_qa.py",
            ".env",
        ]:
            (root / "checkout" / name).touch()
        shutil.copytree(LAUNCH, root / "checkout/launch")
        for tool in TOOLS:
            (root / "bin" / tool).symlink_to(shutil.which(tool))
        programs = {name: f"#!/bin/sh\n{text}\n" for name, text in SHELL_STAND_INS.items()}
        programs["gcloud"] = Path(__file__).with_name("gcloud.sh").read_text()
        programs["systemctl"] = Path(__file__).with_name("systemd.sh").read_text()
        programs["systemd-run"] = programs["systemctl"]
        for name in ("compute", "coatt", "sbatch", "srun", "scontrol"):
            programs[name] = (
                f"#!{sys.executable} -IS\nimport sys\n"
                f"sys.path.append({str(Path(stand_ins.__file__).parent)!r})\n"
                f"from stand_ins import {name}\nsys.exit({name}(sys.argv[1:]))\n"
            )
        for name, text in programs.items():
            (root / "bin" / name).write_text(text)
            (root / "bin" / name).chmod(0o755)

    def plan(self, *attempts):
        """What `coatt` does in each attempt: one action for each host or task."""
        (self.root / "plan").write_text(json.dumps(attempts))

    def fault(self, name):
        (self.root / "faults" / name).touch()

    def start(self, script, *arguments):
        python = [sys.executable, "-S"] if script.endswith(".py") else []
        launcher = subprocess.Popen(
            [*INTERRUPTIBLE, *python, self.root / "checkout/launch" / script, *arguments],
            env={"PATH": str(self.root / "bin")}
            | dict.fromkeys(("WORLD", "TMPDIR", "XDG_CACHE_HOME"), str(self.root)),
            cwd=self.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.launchers.append(launcher)
        return launcher

    def run(self, script, *arguments):
        launcher = self.start(script, *arguments)
        output, _ = launcher.communicate(timeout=60)
        return launcher.returncode, output

    def lines(self, name):
        return stand_ins.lines(self.root / name)

    def records(self, name):
        return [json.loads(line) for line in self.lines(name)]

    def resources(self):
        return sorted(path.parent.name for path in self.root.glob("cloud/*/*"))

    def wait_for(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    for launcher in world.launchers:
        launcher.kill()
        launcher.wait()
        launcher.stdout.close()
    for group in tmp_path.glob("hosts/*/group"):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(int(group.read_text()), signal.SIGKILL)


@pytest.fixture
def awkward():
    return [
        '--config.data.question_column=it\'s a "question"',
        "--config.data.dir=$(touch injected) `touch injected`; * \\ $HOME,a=b",
        "--config.data.type_column=two\nlines 问题",
        "",
    ]
