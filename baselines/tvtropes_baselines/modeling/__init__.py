"""The model architectures, which map documents to logits, and their tokenization, storage and calibration."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

_ENVIRONMENT_LOCK = RLock()


@contextmanager
def enable_environment_flag(name: str) -> Iterator[None]:
    """Set the environment variable `name` to "1" for the duration of the block, unless the user has set it.

    This is for library switches that have no parameter. Blocks in different threads run one at a time, so
    that one cannot unset the variable while another depends on it.
    """
    with _ENVIRONMENT_LOCK:
        was_set = name in os.environ
        os.environ.setdefault(name, "1")
        try:
            yield
        finally:
            if not was_set:
                del os.environ[name]
