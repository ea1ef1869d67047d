"""Runs gcloud, or prints what it would run."""

import json
import shlex
import subprocess
from typing import Any

RESUMABLE = 75


class LaunchError(Exception):
    """A failure whose message is all that the user needs."""

    code = 1


class Gcloud:
    def __init__(self, project: str, dry_run: bool) -> None:
        self.project, self.dry_run = project, dry_run

    def command(self, words: str, *arguments: str) -> list[str]:
        return ["gcloud", *words.split(), *arguments, f"--project={self.project}", "--quiet"]

    def __call__(self, words: str, *arguments: str) -> str:
        command = self.command(words, *arguments)
        if self.dry_run:
            print(shlex.join(command))
            return ""
        try:
            done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        except FileNotFoundError:
            raise LaunchError("gcloud was not found. Install the Google Cloud CLI.") from None
        if done.returncode:
            raise LaunchError(f"{shlex.join(command)} failed:\n{done.stderr.strip()}")
        return done.stdout

    def json(self, words: str, *arguments: str) -> Any:
        """Empty in a dry run."""
        return json.loads(self(words, *arguments, "--format=json") or "{}")

    def read(self, url: str) -> str:
        """The text of the objects that match `url`, or nothing if there are none."""
        try:
            return self("storage cat", url)
        except LaunchError as error:
            if "matched no objects" in str(error):
                return ""
            raise
