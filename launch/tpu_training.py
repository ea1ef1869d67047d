"""What the hosts are to run: the flags of `coatt train`, checked, and the files that they name."""

import json
import logging
import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tpu_gcloud import Gcloud, LaunchError
from tpu_machines import Machines

log = logging.getLogger(__name__)

CHECKOUT = Path(__file__).resolve().parents[1]
INPUTS = "inputs"  # The folder, in the bucket and on a host, of the files that are uploaded.
UNKNOWN_GB = 10**6


class Training:
    def __init__(self, options: Namespace, flags: list[str], scratch: Path) -> None:
        """Completes the flags, and refuses those that would lose the run with its machine."""
        places = {
            "--workdir": f"{options.bucket}/runs/{options.name}",
            "--config.cache_dir": f"{options.bucket}/cache",
        }
        parser = ArgumentParser(prog="the flags after --", add_help=False, allow_abbrev=False)
        parser.add_argument("--config", required=True)
        for flag in places:
            parser.add_argument(flag, dest=flag)
        given = vars(parser.parse_known_args(flags)[0])
        config = given["config"].partition(":")[0]
        shipped = sorted(path.stem for path in CHECKOUT.glob("configs/[!_]*.py"))
        if not any(config in (name, f"configs/{name}.py") for name in shipped):
            raise LaunchError(
                f"--config={config}: only configs/ reaches the TPU. It holds {', '.join(shipped)}."
            )
        self.options, self.flags = options, list(flags)
        for flag, default in places.items():
            if given[flag] is None:
                self.flags.append(f"{flag}={default}")
            elif not given[flag].startswith("gs://"):
                raise LaunchError(
                    f"{flag}={given[flag]} would be deleted with the TPU. "
                    f"Give a gs:// path, or leave it out to use {default}."
                )
        self.workdir = (given["--workdir"] or places["--workdir"]).rstrip("/")
        self.staged = scratch / INPUTS
        self.copies: dict[str, str] = {}  # The folders that each host copies from a bucket.
        self.needed_gb = UNKNOWN_GB
        self._uploaded = False

    def check(self, machines: Machines) -> None:
        """Has the package read the config and the data here, where a mistake costs nothing."""
        if self.options.no_check:
            return
        gcloud, earlier = machines.gcloud, None
        if gcloud.read(f"{self.workdir}/checkpoints/*/manifest.json"):
            earlier = json.loads(gcloud.read(f"{self.workdir}/config.json") or "null")
        request = {"flags": self.flags, "staged": str(self.staged), "earlier": earlier}
        plan = _ask_package(request | {"dry_run": self.options.dry_run})
        self.flags += plan["flags"]
        self.copies, self.needed_gb = plan["copies"], plan["needed_gb"]
        for url in self.copies.values():
            gcloud("storage ls", f"{url}/")
        if self.staged.exists():
            self.copies[INPUTS] = f"{self.options.bucket}/launch/{self.options.name}/{INPUTS}"
        if self.needed_gb > machines.room_gb:
            raise LaunchError(
                f"The photos and their features take about {self.needed_gb} GB on each host, which "
                f"has room for {machines.room_gb:.0f}. {machines.more_room}, or store fewer "
                "regions with --config.features.grid=7."
            )

    def upload(self, gcloud: Gcloud) -> None:
        """Once, so that retries train on the same data. Unchanged files are not sent again."""
        if INPUTS in self.copies and not self._uploaded:
            log.info("Uploading your files to %s/", self.copies[INPUTS])
            flags = ["--recursive", "--no-ignore-symlinks", "--checksums-only"]
            flags += ["--delete-unmatched-destination-objects"]
            gcloud("storage rsync", str(self.staged), self.copies[INPUTS], *flags)
            self._uploaded = True


def _ask_package(request: dict) -> dict:
    own = CHECKOUT / ".venv/bin/python"
    done = subprocess.run(
        [own if own.exists() else sys.executable, CHECKOUT / "launch/tpu_check.py"],
        input=json.dumps(request),
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(CHECKOUT), "JAX_PLATFORMS": "cpu"},
    )
    if done.returncode:
        raise LaunchError(
            "The check failed, and nothing was rented. It needs the package's libraries, which "
            "`make setup` installs. --no-check skips it, and uploads no data."
        )
    if "refusal" in (plan := json.loads(done.stdout.splitlines()[-1])):
        raise LaunchError(f"{plan['refusal']}\nNothing was rented.")
    return plan
