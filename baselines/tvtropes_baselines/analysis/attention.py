"""The paper's Table 14: the fraction of the attention of [CLS] that goes to the appended genre tokens."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tvtropes_baselines.data.document import Document
from tvtropes_baselines.modeling.batching import make_sorted_batches
from tvtropes_baselines.modeling.scorer import FloatArray, batch_documents
from tvtropes_baselines.modeling.tokenization import Window
from tvtropes_baselines.modeling.transformer import TransformerNetwork


def compute_attention_table(
    network: TransformerNetwork, documents: Iterable[Document]
) -> list[dict[str, Any]]:
    """Return the mean genre attention of each class, in the last layer and then in the one before it.

    An input is in the spoiler class if any of its sentences is. `documents` without genres are skipped.
    """
    rows: dict[str, list[FloatArray]] = {"both": [], "non-spoiler": [], "spoiler": []}
    for document_batch in batch_documents(document for document in documents if document.genres):
        windows = network.window_tokenizer.encode(document_batch).windows
        labels = [label for document in document_batch for label in document.labels]
        for indices in make_sorted_batches([len(window.ids) for window in windows]):
            batch = [windows[index] for index in indices]
            for window, weights in zip(batch, network.compute_cls_attention(batch).numpy(), strict=True):
                is_spoiler = any(labels[segment.sentence] for segment in window.segments)
                rows["both"].append(fractions := compute_genre_attention_fractions(window, weights))
                rows["spoiler" if is_spoiler else "non-spoiler"].append(fractions)
    means = {name: np.mean(rows[name], axis=0).round(4).tolist() for name in rows if rows[name]}
    return [
        {"layer": layer, "class": name, "inputs": len(rows[name]), "uniform": mean[0], "real": mean[layer]}
        for layer in reversed(range(1, len(means.get("both", ())))[-2:])
        for name, mean in means.items()
    ]


def compute_genre_attention_fractions(window: Window, weights: FloatArray) -> FloatArray:
    """Return the genre tokens' fraction under uniform attention, followed by their fraction in each layer.

    `weights` has shape [layer, head, token], and is averaged over the heads. As in the paper, [CLS] and the
    separators of `window` are excluded from the denominator.
    """
    tokens = np.setdiff1d(np.arange(1, len(window.ids)), window.separators)
    by_layer = np.vstack([np.ones(weights.shape[-1]), weights.mean(axis=1)])
    return np.asarray(by_layer[:, window.genre_tokens].sum(axis=1) / by_layer[:, tokens].sum(axis=1))
