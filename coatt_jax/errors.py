"""The ways in which a command ends early."""

from collections.abc import Sequence

EXIT_RESUMABLE = 75


class UserError(ValueError):
    """A problem that the user can fix. The message names the cause and the remedy."""


class Stopped(Exception):
    """The run was asked to stop, and the same command resumes it."""


class Unavailable(Stopped):
    """A bucket has failed for a while, in a way that may pass."""


def listing(problems: Sequence[str], limit: int = 20) -> str:
    """One indented line for each of the first `limit` problems, then a count of the rest."""
    rest = [f"... and {len(problems) - limit:,} more"] if len(problems) > limit else []
    return "\n".join(f"  {line}" for line in [*problems[:limit], *rest])
