"""The type classifier (task 1) and the extractive question-answering network (task 2)."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForQuestionAnswering

from tvtropes_baselines import runs
from tvtropes_baselines.clickbait.article import Article
from tvtropes_baselines.clickbait.modeling.windows import ArticleTokenizer, ArticleWindow
from tvtropes_baselines.clickbait.posts import MULTI, TYPES, Post, normalize_post
from tvtropes_baselines.clickbait.recipes import ModelRecipe
from tvtropes_baselines.modeling import devices, encoders, storage
from tvtropes_baselines.modeling.batching import Indices, run_batches
from tvtropes_books import UserError

Scores = NDArray[np.float32]
TypeProbabilities = Mapping[str, float]
# The span network's first head ignores the spoiler type, as in the paper. One head for each type follows.
UNTYPED_HEAD = 0
HEAD_INDEX = {spoiler_type: index for index, spoiler_type in enumerate(TYPES, start=1)}
UNTYPED_LOSS_WEIGHT = 0.3


class TypePrediction(NamedTuple):
    """The spoiler type of one post.

    Attributes:
        type: The answer to task 1: the argmax of the class-weighted output, which suits balanced accuracy.
        probabilities: The probability of each type with the class weights divided out, as task 2 needs it.
    """

    type: str
    probabilities: TypeProbabilities

    @classmethod
    def from_label(cls, spoiler_type: str) -> "TypePrediction":
        """Return a prediction that assigns probability 1 to `spoiler_type`."""
        return cls(spoiler_type, {spoiler_type: 1.0})


class Network(nn.Module):
    """A pretrained encoder with its tokenizer, and a zero-initialized linear head of `output_size` units.

    Args:
        model: The hub id or directory of the encoder, which is loaded with `auto_class`.
        window: The maximum number of tokens in one input, capped at the encoder's limit.
        overlap: The number of tokens that consecutive windows have in common.
        dtype: The data type of the encoder's weights.
    """

    auto_class: ClassVar[Any]
    output_size: ClassVar[int]

    def __init__(self, model: str | Path, window: int, overlap: int = 0, dtype: Any = torch.float32) -> None:
        super().__init__()
        self.encoder = encoders.load_encoder(model, self.auto_class, dtype)
        size = min(window, encoders.get_max_positions(self.encoder))
        self.tokenizer = ArticleTokenizer(encoders.load_tokenizer(model), size, overlap)
        self.head = nn.Linear(self.encoder.config.hidden_size, self.output_size)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    @classmethod
    def from_recipe(cls, recipe: ModelRecipe, overlap: int = 0) -> Self:
        """Create a network for training, with the seed, frozen layers and dropout of `recipe`."""
        with devices.fork_seeded_rng(recipe.training.seed):
            network = cls(recipe.model, recipe.window, overlap)
        if frozen_count := int(recipe.frozen_share * len(encoders.get_encoder_layers(network.encoder))):
            encoders.freeze_lower_layers(network.encoder, frozen_count)
        for module in network.modules():
            if isinstance(module, nn.Dropout) and not recipe.dropout:
                module.p = 0.0
        return network.eval()

    def save(self, directory: Path) -> None:
        """Write the encoder, its tokenizer and the head's weights to `directory`."""
        encoders.save_encoder(self.encoder, self.tokenizer.pretrained, directory / runs.ENCODER_DIRECTORY)
        storage.write_weights(self.head.state_dict(), directory / runs.WEIGHTS_FILE)

    @classmethod
    def load(cls, directory: Path, window: int, overlap: int = 0) -> Self:
        """Load the network saved in `directory` onto the best device, in 16 bits if that is faster there."""
        if not (encoder_directory := directory / runs.ENCODER_DIRECTORY).is_dir():
            raise UserError(f"{encoder_directory}: the run's encoder directory is missing.")
        device = devices.get_best_device()
        with devices.fork_seeded_rng(0):  # layer initialization must not advance the caller's random state
            network = cls(encoder_directory, window, overlap, devices.get_fast_dtype(device))
        network.head.load_state_dict(storage.read_weights(directory / runs.WEIGHTS_FILE))
        return network.to(device).eval()

    def compute_logits(self, **inputs: Tensor) -> Tensor:
        """Return the logits of one batch of encoder `inputs`."""
        raise NotImplementedError

    @torch.no_grad()
    def predict_logits(self, windows: Sequence[ArticleWindow]) -> list[Scores]:
        """Return the logits of each of `windows`, in order. They are batched by length."""
        device = self.head.weight.device

        def score_batch(indices: Indices) -> Scores:
            batch = devices.to_device(self.tokenizer.collate([windows[index] for index in indices]), device)
            with devices.autocast(device, self.encoder.dtype == torch.float32):
                return self.compute_logits(**batch).float().cpu().numpy()

        batches = run_batches([len(window.ids) for window in windows], device, score_batch)
        logits = {index: row for indices, rows in batches for index, row in zip(indices, rows, strict=True)}
        return [logits[index] for index in range(len(windows))]


class TypeNetwork(Network):
    """Classifies a post's spoiler type from its mean-pooled token vectors."""

    auto_class, output_size = AutoModel, len(TYPES)

    def compute_logits(self, **inputs: Tensor) -> Tensor:
        """Return logits of shape [window, type]."""
        mask = inputs["attention_mask"][..., None]
        vectors = self.encoder(**inputs).last_hidden_state.float()
        logits: Tensor = self.head((vectors * mask).sum(1) / mask.sum(1))
        return logits

    def forward(self, labels: Tensor, weights: Tensor, **inputs: Tensor) -> Tensor:
        """Return the mean cross-entropy for `labels`, with each example's loss scaled by its weight."""
        losses = nn.functional.cross_entropy(self.compute_logits(**inputs).float(), labels, reduction="none")
        return (losses * weights).mean()

    def encode_post(self, post: Post, read_article: bool) -> ArticleWindow:
        """Tokenize `post`, followed with `read_article` by as much of its article as fits in one window."""
        text = Article(post).text if read_article else ""
        return self.tokenizer.encode_windows(normalize_post(post.text), text)[0][0]

    def predict_types(
        self, posts: Sequence[Post], read_article: bool, class_weights: Mapping[str, float]
    ) -> Iterator[TypePrediction]:
        """Classify `posts` among the keys of `class_weights`, which weighted the training loss."""
        for logits in self.predict_logits([self.encode_post(post, read_article) for post in posts]):
            weighted = dict(zip(TYPES, softmax(logits).tolist(), strict=True))
            unweighted = {name: weighted[name] / weight for name, weight in class_weights.items()}
            probabilities = {name: value / sum(unweighted.values()) for name, value in unweighted.items()}
            yield TypePrediction(max(class_weights, key=weighted.__getitem__), probabilities)


class SpanNetwork(Network):
    """A question-answering model with a residual head for each type, so one pass scores all three types."""

    auto_class, output_size = AutoModelForQuestionAnswering, 2 * len(TYPES)

    def compute_logits(self, **inputs: Tensor) -> Tensor:
        """Return logits of shape [window, token, head, start or end]."""
        output = self.encoder(**inputs, output_hidden_states=True)
        untyped = torch.stack([output.start_logits, output.end_logits], -1).float()[:, :, None]
        residuals = self.head(output.hidden_states[-1].float()).unflatten(-1, (len(TYPES), 2))
        return torch.cat([untyped, untyped + residuals], 2)

    def forward(
        self, starts: Tensor, ends: Tensor, heads: Tensor, answer_mask: Tensor, **inputs: Tensor
    ) -> Tensor:
        """Return the answers' negative log-likelihood, interpolated between `heads` and the untyped head.

        Args:
            starts: The index of the first token of each window's answers, padded with -1.
            ends: The index of the last token of the same answers.
            heads: The index of the head to train on each window.
            answer_mask: 1 for the tokens that can be an answer: the context and [CLS].
            **inputs: The encoder's inputs.
        """
        logits = self.compute_logits(**inputs).masked_fill(answer_mask[..., None, None] == 0, -1e4)
        log_probs, rows = logits.log_softmax(1), torch.arange(len(heads), device=heads.device)
        answers = log_probs[rows[:, None], starts, :, 0] + log_probs[rows[:, None], ends, :, 1]
        is_answer = (starts >= 0)[..., None]
        # Any mention of a phrase or passage is correct, but a multi spoiler requires all its segments.
        marginal = answers.masked_fill(~is_answer, -1e4).logsumexp(1)
        mean = (answers * is_answer).sum(1) / is_answer.sum(1)
        by_head = torch.where((heads == HEAD_INDEX[MULTI])[:, None], mean, marginal)
        return -torch.lerp(by_head[rows, heads], by_head[:, UNTYPED_HEAD], UNTYPED_LOSS_WEIGHT).mean() / 2
