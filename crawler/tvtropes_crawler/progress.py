"""Progress bars, and the formatting of durations in log messages."""

import sys
from typing import NoReturn

from tqdm import tqdm


def create_progress_bar(
    description: str, unit: str, total: int | None = None, disable: bool = False
) -> "tqdm[NoReturn]":
    """Return a bar on standard error that refreshes every 0.2 s on a terminal, or every 60 s in a file."""
    is_terminal = sys.stderr.isatty()
    interval = 0.2 if is_terminal else 60
    return tqdm(
        desc=description,
        unit=unit,
        total=total,
        disable=disable,
        leave=False,
        mininterval=interval,
        maxinterval=interval,
        miniters=1,
        delay=0 if is_terminal else interval,
    )


def format_duration(seconds: float) -> str:
    """Format `seconds` in hours from two hours up, in minutes from two minutes up, otherwise in seconds."""
    if seconds >= 2 * 3600:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{max(round(seconds, 1), 0):g} s"
