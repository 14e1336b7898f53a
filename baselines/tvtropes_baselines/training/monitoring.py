"""Progress reporting during training: log messages, experiment trackers and the remaining-time estimate."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tvtropes_baselines import runs
from tvtropes_baselines.distributed import is_main_process
from tvtropes_baselines.training.settings import TrainingSettings
from tvtropes_books import UserError

logger = logging.getLogger(__name__)

MEASUREMENT_SECONDS = 15.0
LONG_RUN_SECONDS = 2 * 3600.0


def log_on_main_process(message: str) -> None:
    """Log `message` at level INFO, on rank 0 only."""
    if is_main_process():
        logger.info(message)


@contextmanager
def open_trackers(settings: TrainingSettings, directory: Path | None) -> Iterator[list[Any]]:
    """Start the Accelerate trackers in `settings.log_to` on the main process, and finish them on exit.

    Each tracker records the scalar `settings`. Those that write files use `directory`, or the working
    directory if it is None.

    Raises:
        UserError: A tracker's name is unknown, or its package is not installed.
    """
    values = runs.strip_absolute_paths(asdict(settings))
    scalars = {name: value for name, value in values.items() if isinstance(value, int | float | str)}
    with ExitStack() as stack:
        trackers = []
        for cls in map(_get_tracker_class, settings.log_to if is_main_process() else ()):
            options = {"logging_dir": str(directory or ".")} if cls.requires_logging_directory else {}
            trackers.append(tracker := cls(runs.TRACKER_PROJECT, **options))
            tracker.start()
            stack.callback(tracker.finish)
            tracker.store_init_configuration(scalars)
        yield trackers


def _get_tracker_class(name: str) -> Any:
    from accelerate import tracking  # slow to import

    if name not in (classes := tracking.LOGGER_TYPE_TO_CLASS):
        raise UserError(f"--log-to: unknown tracker {name}. Choose one of: {', '.join(classes)}.")
    if name not in map(str, tracking.get_available_trackers()):
        raise UserError(f"--log-to {name} requires the tracker's package: pip install {name}")
    return classes[name]


class RemainingTimeEstimator:
    """Measure tokens per second, and log the estimated remaining time once.

    It times micro-batches, because one optimizer step can take many minutes.

    Args:
        token_count: The number of tokens that this process has yet to train on.
        device_name: The device to name if the estimate is `LONG_RUN_SECONDS` or more.
        faster_alternative: The options to recommend in that case.
    """

    def __init__(self, token_count: float, device_name: str, faster_alternative: str) -> None:
        self.remaining_tokens, self.timed_tokens, self.start_time = token_count, 0, time.monotonic()
        self.device_name, self.faster_alternative = device_name, faster_alternative
        self.is_warm = self.has_logged = False

    def record_batch(self, token_count: int) -> None:
        """Count a finished micro-batch, and log the estimate once `MEASUREMENT_SECONDS` have been timed."""
        self.remaining_tokens -= token_count
        self.timed_tokens += token_count
        elapsed = time.monotonic() - self.start_time
        if not self.is_warm and elapsed < 2 * MEASUREMENT_SECONDS:
            # The first micro-batch includes kernel compilation. Discard its time, unless it was so slow
            # that timing a second one would delay the estimate too much.
            self.start_time, self.timed_tokens = time.monotonic(), 0
        elif elapsed >= MEASUREMENT_SECONDS and self.timed_tokens and not self.has_logged:
            self.has_logged = True
            log_on_main_process(self._format_estimate(elapsed / self.timed_tokens * self.remaining_tokens))
        self.is_warm = True

    def _format_estimate(self, seconds: float) -> str:
        if seconds < LONG_RUN_SECONDS:
            minutes = max(1, round(seconds / 60))
            return f"Training will take about {minutes} more minute{'s' * (minutes != 1)}."
        return (
            f"Warning: this run will take about {seconds / 3600:,.0f} hours on {self.device_name}. "
            f"For a faster run, press Ctrl-C and try {self.faster_alternative}."
        )
