"""The spoiler detection objective, with the losses of the paper's section 4.1."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from tvtropes_baselines.data.document import Document, compute_overlap_mask, find_words
from tvtropes_baselines.data.sampling import sample_sentences
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.modeling import devices
from tvtropes_baselines.modeling.network import Batch, SpoilerNetwork
from tvtropes_baselines.modeling.scorer import compute_sentence_logits
from tvtropes_baselines.training.objectives.examples import ChunkDataset, drop_overflow_windows
from tvtropes_baselines.training.trainer import Task

EARLY_STOPPING_SENTENCES = 50_000
TOKEN_LOSS_WEIGHT = 2
_IGNORED = -1.0  # the label of a token that contributes no loss


def compute_weighted_bce(logits: Tensor, labels: Tensor, positive_weight: float = 1.0) -> Tensor:
    """Return the binary cross-entropy of each logit, with its positive term times `positive_weight`."""
    weight = logits.new_full((), positive_weight)
    return binary_cross_entropy_with_logits(logits, labels, pos_weight=weight, reduction="none")


def compute_focal_loss(logits: Tensor, labels: Tensor, alpha: float = 0.25, gamma: float = 2.0) -> Tensor:
    """Return the focal loss of each logit. The defaults are those of Lin et al. (2017)."""
    cross_entropy = compute_weighted_bce(logits, labels)
    error_probability = -torch.expm1(-cross_entropy)
    return (alpha * labels + (1 - alpha) * (1 - labels)) * error_probability**gamma * cross_entropy


def initialize_heads(network: SpoilerNetwork, labels: np.ndarray) -> None:
    """Give the output heads small seeded weights, and a bias that predicts the positive rate of `labels`."""
    generator = torch.Generator().manual_seed(network.settings.seed)
    for head in filter(None, (network.sentence_head, network.word_head)):
        nn.init.normal_(head.weight, std=0.02, generator=generator)
        nn.init.constant_(head.bias, math.log(labels.sum() / (~labels).sum()))


def create_spoiler_task(
    network: SpoilerNetwork, train: DocumentStore, validation: DocumentStore
) -> Task[Document]:
    """Return the task that trains `network` on chunks of `train`, which are tokenized batch by batch.

    With more than one epoch, the task validates by ROC AUC on about `EARLY_STOPPING_SENTENCES` sentences
    of `validation` at most.
    """
    settings = network.settings
    examples = ChunkDataset(train, settings.context, settings.chunking)
    lengths = examples.count_tokens(network.window_tokenizer)
    objective = _SpoilerObjective(network, train.annotated_labels, lengths)
    sample = sample_sentences(validation, EARLY_STOPPING_SENTENCES)

    def compute_roc_auc() -> float:
        logits = compute_sentence_logits(network, sample)
        return float(roc_auc_score(sample.annotated_labels, sample.max_pool_by_document(logits)))

    is_small = sum(p.numel() for p in network.parameters() if p.requires_grad) < 30e6
    faster_recipe = "linear" if is_small else "minilm-tagger" if settings.kind == "tagger" else "minilm"
    return Task(
        model=objective,
        examples=examples,
        lengths=lengths,
        collate=objective.collate_max_pooled if train.by_review else objective.collate,
        validate=compute_roc_auc if settings.epochs > 1 else None,
        faster_alternative=f"--limit, or the recipe {faster_recipe}",
    )


class _SpoilerObjective(nn.Module):
    """A network with its sentence loss and, if it has a word head, its token loss.

    Summed losses are divided by the corpus's mean counts per example, not by the batch's counts. Batches
    are bucketed by length, so a batch mean would underweight the sentences of long entries.

    Args:
        network: The network to train.
        labels: All training labels. For `weighted-bce`, positives are weighted by negatives / positives.
        lengths: The token count of each training example.
    """

    def __init__(self, network: SpoilerNetwork, labels: np.ndarray, lengths: np.ndarray) -> None:
        super().__init__()
        self.network, self.settings = network, network.settings
        is_weighted = self.settings.loss == "weighted-bce"
        self.positive_weight = float((~labels).sum() / labels.sum()) if is_weighted else 1.0
        self.mean_label_count, self.mean_token_count = len(labels) / len(lengths), float(lengths.mean())

    @property
    def base_model(self) -> nn.Module:
        """The pretrained module, by its name in transformers. Other parameters use `head_learning_rate`."""
        return getattr(self.network, "encoder", self.network)

    def collate_max_pooled(self, reviews: Sequence[Document]) -> Batch:
        """Collate the highest-scoring sentence of each review, found by a forward pass in evaluation mode.

        This is multiple-instance learning with max pooling, where only that sentence has a gradient.
        """
        with devices.autocast(self.network.sentence_head.weight.device, self.settings.mixed_precision):
            logits = iter(self.network.eval().compute_logits(reviews).sentences)
        self.network.train()
        indices = [int(np.argmax(list(islice(logits, len(review.sentences))))) for review in reviews]
        return self.collate([r.select_sentences([index]) for r, index in zip(reviews, indices, strict=True)])

    def collate(self, documents: Sequence[Document]) -> Batch:
        """Apply trope dropout, tokenize `documents`, and add `labels`, `example_count` and `token_labels`."""
        dropped = (torch.rand(len(documents)) < self.settings.trope_dropout).tolist()
        documents = [replace(d, trope="") if drop else d for d, drop in zip(documents, dropped, strict=True)]
        has_word_head = self.network.word_head is not None
        encoded = self.network.window_tokenizer.encode(documents, offsets=has_word_head)
        windows = drop_overflow_windows(encoded.windows)
        batch = self.network.collate(windows)
        sentences = [(document, index) for document in documents for index in range(len(document.sentences))]
        labels = [d.targets[index][0] if d.targets else float(d.labels[index]) for d, index in sentences]
        batch["labels"] = torch.tensor([labels[s.sentence] for window in windows for s in window.segments])
        batch["example_count"] = torch.tensor(len(documents))
        if has_word_head:
            batch["token_labels"] = torch.full(batch["input_ids"].shape, _IGNORED)
            for row, window in zip(batch["token_labels"].numpy(), windows, strict=True):
                for sentence, first_token, start, end in window.segments:
                    offsets = encoded.get_token_offsets(sentence)[first_token : first_token + end - start]
                    row[start:end] = _compute_token_labels(*sentences[sentence], offsets)
        return batch

    def forward(self, **batch: Tensor) -> Tensor:
        """Return the mean loss per example of a `batch` from `collate`."""
        sentence_logits, token_logits = self.network(batch)
        if self.settings.loss == "focal":
            losses = compute_focal_loss(sentence_logits, batch["labels"])
        else:
            losses = compute_weighted_bce(sentence_logits, batch["labels"], self.positive_weight)
        loss = losses.sum() / self.mean_label_count
        if token_logits is not None:
            labels = batch["token_labels"]
            # Masked by multiplication, because boolean indexing would synchronize with the GPU.
            token_losses = compute_weighted_bce(token_logits, labels) * (labels != _IGNORED)
            loss = loss + TOKEN_LOSS_WEIGHT * token_losses.sum() / self.mean_token_count
        return loss / batch["example_count"]


def _compute_token_labels(document: Document, index: int, offsets: list[tuple[int, int]]) -> Sequence[float]:
    """Return a label for each token, given the tokens' character `offsets` in sentence `index`.

    With word-level distillation targets, it is the target of the word that the token overlaps. Otherwise
    it is whether the token overlaps a spoiler span. It is `_IGNORED` where neither is available.
    """
    if not (targets := document.targets and document.targets[index][1:]):
        spans = document.spans
        return compute_overlap_mask(offsets, spans[index]) if spans else [_IGNORED] * len(offsets)
    word_starts, word_ends = zip(*find_words(document.sentences[index]), strict=True)
    words = (bisect_right(word_ends, start) for start, _ in offsets)  # the first word that ends after `start`
    return [
        targets[word] if word < len(word_ends) and word_starts[word] < end else _IGNORED
        for word, (_, end) in zip(words, offsets, strict=True)
    ]
