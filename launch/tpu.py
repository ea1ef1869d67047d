#!/usr/bin/env python3
"""Trains on a Cloud TPU, and resumes after a preemption. One that it rents deletes itself.

The flags of `coatt train` follow `--`. See docs/guides/launch.md.
"""

import logging
import sys
import tempfile
from pathlib import Path

from tpu_gcloud import LaunchError
from tpu_job import Job
from tpu_options import parse

log = logging.getLogger(__name__)


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parse(arguments[:split], __doc__)
    logging.basicConfig(format="%(message)s", level="WARNING" if options.dry_run else "INFO")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            job = Job(options, Path(scratch))
            if options.command == "run":
                return job.run(arguments[split + 1 :])
            return job.logs() if options.command == "logs" else job.delete()
    except LaunchError as error:
        log.error("%s", error)
        return error.code
    except KeyboardInterrupt:
        log.warning(
            "\nIf the TPU exists, IT IS STILL RUNNING AND BILLED until the training ends or "
            "reaches --max-hours. `run` follows it again and `delete` stops it."
        )
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
