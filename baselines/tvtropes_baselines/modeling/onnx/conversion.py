"""Conversion of a run to ONNX, in int8 if that is accurate enough and otherwise in float32."""

import gc
import logging
import shutil
import threading
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import roc_auc_score

from tvtropes_baselines import runs
from tvtropes_baselines.data import sampling
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.genres import GENRE_WORDS
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.modeling.onnx import tracing
from tvtropes_baselines.modeling.onnx.session import METADATA_FILE, MODEL_FILE, OnnxMetadata, OnnxScorer
from tvtropes_baselines.modeling.scorer import Scorer, compute_sentence_logits
from tvtropes_baselines.modeling.storage import load_network
from tvtropes_baselines.modeling.tokenization import TOKENIZER_FILE
from tvtropes_baselines.modeling.transformer import TransformerNetwork
from tvtropes_baselines.recipes import ModelSettings

logger = logging.getLogger(__name__)

MAX_ROC_AUC_DROP = 0.003  # of int8 relative to float32
MAX_VALIDATION_SENTENCES = 20_000
_GC_THRESHOLD_BYTES = 50_000_000
_EXPORT_LOCK = threading.Lock()  # torch's exporter has global state


def convert_run(
    run: Path, settings: ModelSettings, digest: str, output_directory: Path, validation: DocumentStore | None
) -> None:
    """Write `model.onnx`, `tokenizer.json` and `graph.json` for the encoder network of a run.

    If the encoder cannot be exported, log a warning and write only `graph.json`, with the cause.

    Args:
        run: The run's directory.
        settings: The run's settings.
        digest: The hash of the run's files, to store as `OnnxMetadata.source`.
        output_directory: An existing, empty directory.
        validation: The documents on which to compare int8 with float32. With None, float32 is used.
    """
    network = load_network(run, settings, exact=True).cpu()
    assert isinstance(network, TransformerNetwork)
    max_length, cls_last = network.window_tokenizer.max_length, network.cls_last is not None
    metadata = OnnxMetadata(digest, max_length, cls_last, "float32")
    with TemporaryDirectory(dir=output_directory) as name:  # the exporter may write additional files
        scratch = Path(name)
        shutil.copyfile(run / runs.ENCODER_DIRECTORY / TOKENIZER_FILE, scratch / TOKENIZER_FILE)
        try:
            scorers = {"float32": _export_float32(network, scratch, metadata)}
            if validation:
                tracing.write_int8(scratch / "float32.onnx", scratch / "int8.onnx")
                scorers["int8"] = OnnxScorer(scratch, settings, metadata, "int8.onnx")
        except (OSError, MemoryError):
            raise
        except Exception as error:  # tracing runs the encoder's code, which may raise anything
            failure = str(error).replace(f"{scratch}/", "").strip().partition("\n")[0]
            metadata = replace(metadata, number_type=None, failure=failure)
            logger.warning(f"This encoder cannot be exported to ONNX, so it runs in torch: {failure}")
        else:
            metadata = _choose_number_type(metadata, scorers, validation) if validation else metadata
            (scratch / f"{metadata.number_type}.onnx").rename(output_directory / MODEL_FILE)
            (scratch / TOKENIZER_FILE).rename(output_directory / TOKENIZER_FILE)
    runs.write_json(output_directory / METADATA_FILE, asdict(metadata))


def _export_float32(network: TransformerNetwork, directory: Path, metadata: OnnxMetadata) -> OnnxScorer:
    """Write `network` to `float32.onnx` in `directory`, and return a scorer for that file.

    A trace can be specialized to the shape of its example input, so this compares it with torch on windows of
    other shapes, and raises `ValueError` if they differ.
    """
    sentences = ["No.", "She did it, of course.", "and so on " * (metadata.max_length // 2), "The end."]
    documents = [Document(sentences, "Twist", dict.fromkeys(GENRE_WORDS, 1)), Document([""])]
    expected, path = network.compute_logits(documents), directory / "float32.onnx"
    with _EXPORT_LOCK:
        tracing.write_float32(network, path)
    if path.stat().st_size > _GC_THRESHOLD_BYTES:
        gc.collect()  # the optimizer leaves copies of the weights in reference cycles
    scorer = OnnxScorer(directory, network.settings, metadata, path.name)
    actual = scorer.compute_logits(documents)
    actual_values, expected_values = (np.concatenate([x.sentences, *x.words]) for x in (actual, expected))
    if not np.allclose(actual_values, expected_values, rtol=1e-3, atol=1e-3):
        raise ValueError("the logits of the exported model differ from torch's")
    return scorer


def _choose_number_type(
    metadata: OnnxMetadata, scorers: dict[str, OnnxScorer], validation: DocumentStore
) -> OnnxMetadata:
    """Return `metadata` with the ROC AUC of both `scorers` on `validation`, and the type to keep."""
    documents = sampling.sample_sentences(validation, MAX_VALIDATION_SENTENCES)
    scores = {name: _compute_roc_auc(scorer, documents, name) for name, scorer in scorers.items()}
    rounded = {name: round(score, 5) for name, score in scores.items()}
    trial = {"on": "validation", "sentences": int(documents.sentence_counts.sum()), "roc_auc": rounded}
    is_accurate = scores["float32"] - scores["int8"] <= MAX_ROC_AUC_DROP
    return replace(metadata, number_type="int8" if is_accurate else "float32", trial=trial)


def _compute_roc_auc(scorer: Scorer, documents: DocumentStore, number_type: str) -> float:
    """Return the ROC AUC of `scorer` on `documents`. `number_type` labels the progress bar."""
    logits = compute_sentence_logits(scorer, documents.iterate(f"Evaluating {number_type}"))
    return float(roc_auc_score(documents.annotated_labels, documents.max_pool_by_document(logits)))
