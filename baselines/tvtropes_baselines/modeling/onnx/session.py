"""Inference with a converted network.

Windows are run one at a time. Dynamic int8 quantization scales activations by their maximum over the batch,
so batching would make a sentence's score depend on the other sentences. A single window also needs no padding
or mask, and one window for each thread is faster than parallelizing each matrix product.
"""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from onnxruntime import InferenceSession, SessionOptions

from tvtropes_baselines import runs
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.modeling.logits import ScoredBatch, build_segment_inputs, compute_windowed_logits
from tvtropes_baselines.modeling.scorer import Logits
from tvtropes_baselines.modeling.tokenization import Window, WindowTokenizer, read_tokenizer
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_books import UserError

MODEL_FILE, METADATA_FILE = "model.onnx", "graph.json"
MAX_THREADS = 8  # each holds a window's activations, and with more, a small model is limited by the GIL
_DISABLED_OPTIMIZERS = ["SkipLayerNormFusion"]  # several times slower than the two operators that it fuses


@dataclass(frozen=True)
class OnnxMetadata:
    """The description of a `model.onnx`. The field names are the keys of `graph.json`.

    Attributes:
        source: The hash of the run's files at the time of conversion.
        max_length: The maximum number of tokens in a window.
        cls_last: Whether the tokenizer puts [CLS] last, as XLNet's does.
        number_type: The type of the weights, or None if the encoder could not be exported.
        failure: The error message, if the encoder could not be exported.
        trial: The ROC AUC of each number type and the data that it was measured on, if they were compared.
    """

    source: str
    max_length: int
    cls_last: bool
    number_type: Literal["int8", "float32"] | None = None
    failure: str = ""
    trial: dict[str, Any] | None = None

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read `graph.json` in `directory`, and raise `UserError` if it is malformed."""
        try:
            return cls(**runs.read_json(directory / METADATA_FILE))
        except TypeError as error:
            raise UserError(f"{directory / METADATA_FILE}: not valid ONNX metadata ({error})") from error


class OnnxScorer:
    """A thread-safe `Scorer` that runs an ONNX model on the CPU.

    Args:
        directory: The directory with the model and `tokenizer.json`.
        settings: The run's settings.
        metadata: The description of the model.
        file_name: The model's file in `directory`.

    Raises:
        UserError: The model or the tokenizer is unreadable.
    """

    def __init__(
        self, directory: Path, settings: ModelSettings, metadata: OnnxMetadata, file_name: str = MODEL_FILE
    ) -> None:
        tokenizer = read_tokenizer(directory)
        self.window_tokenizer = WindowTokenizer(tokenizer, settings, metadata.max_length, metadata.cls_last)
        options = SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would cache an allocation plan for every window length
        options.log_severity_level = 4  # fatal only, because errors are also raised
        with runs.report_unreadable(directory / file_name) as path:
            self._session = InferenceSession(
                path, options, ["CPUExecutionProvider"], disabled_optimizers=_DISABLED_OPTIMIZERS
            )
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]

    def compute_logits(self, documents: Sequence[Document]) -> Logits:
        """Score all sentences of `documents`, and their words if the model has a token output."""
        tags_words = len(self._outputs) > 1
        return compute_windowed_logits(documents, self.window_tokenizer, tags_words, self._score_windows)

    def _score_windows(self, windows: Sequence[Window]) -> Iterator[ScoredBatch]:
        """Score `windows` in parallel threads, longest first so that the threads finish together.

        The threads consume one list iterator, which is thread-safe and cheaper than a future for each window.
        """
        thread_count = min(len(windows), get_thread_count())
        if thread_count < 2:
            return map(self._score_window, windows)
        queue = iter(sorted(windows, key=lambda window: -len(window.ids)))
        with ThreadPoolExecutor(thread_count) as pool:
            try:
                return chain(*pool.map(lambda _: list(map(self._score_window, queue)), range(thread_count)))
            finally:
                deque(queue, maxlen=0)  # drain the queue, so that the threads stop after Ctrl-C

    def _score_window(self, window: Window) -> ScoredBatch:
        """Run the model on `window`, as a batch of one."""
        inputs = {"input_ids": np.array([window.ids], np.int64), **build_segment_inputs([window])}
        return [window], self._session.run(self._outputs, {name: inputs[name] for name in self._inputs})


def get_thread_count() -> int:
    """Return `OMP_NUM_THREADS` if it is set, and otherwise the available core count, up to `MAX_THREADS`."""
    if (requested := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(requested):
        return int(requested)
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(core_count, MAX_THREADS)
