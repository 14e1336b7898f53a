"""Named training recipes for the two submodels, and decoding settings. This module does not import torch.

The field names are stored in each submodel's settings.json.
"""

from dataclasses import dataclass

from tvtropes_baselines.training.settings import TrainingSettings
from tvtropes_books import UserError

RANKED, RAW = "ranked", "raw"
STRATEGIES = {
    "phrase": (RANKED, "five-words", RAW),
    "passage": (RANKED, "sentence", "retry", RAW),
    "multi": (RANKED, "repeat", RAW),
}


@dataclass(frozen=True, kw_only=True)
class DecodingSettings:
    """Whether to `rewrite` the post as a question, and one of `STRATEGIES` for each spoiler type."""

    rewrite: bool = False
    phrase: str = RANKED
    passage: str = RANKED
    multi: str = RANKED

    def __post_init__(self) -> None:
        for name, strategies in STRATEGIES.items():
            if getattr(self, name) not in strategies:
                raise UserError(f"The strategy for a {name} spoiler must be one of: {', '.join(strategies)}")


@dataclass(frozen=True, kw_only=True)
class ModelRecipe:
    """The settings that both submodels have.

    Attributes:
        model: The hub id or directory of the pretrained encoder.
        training: The optimization settings.
        window: The maximum number of tokens in one input.
        frozen_share: The fraction of the encoder's layers to freeze, starting at the lowest.
        dropout: Whether dropout is enabled in training.
    """

    model: str
    training: TrainingSettings
    window: int
    frozen_share: float = 0.0
    dropout: bool = True


@dataclass(frozen=True, kw_only=True)
class TypeRecipe(ModelRecipe):
    """The settings of the type classifier.

    Attributes:
        read_article: Whether the input includes the start of the article after the post.
        balance_types: Whether to weight the loss by inverse class frequency.
    """

    read_article: bool = False
    balance_types: bool = True


@dataclass(frozen=True, kw_only=True)
class SpoilerRecipe(ModelRecipe):
    """The settings of the spoiler extractor.

    Attributes:
        overlap: The number of article tokens that consecutive windows have in common.
        steps: The run's default decoding settings.
        heads_by_type: Whether to train a head for each spoiler type, in addition to the untyped head.
        all_windows: Whether to train on every window, instead of subsampling those without a new answer.
    """

    overlap: int
    steps: DecodingSettings
    heads_by_type: bool = True
    all_windows: bool = False


_ROBERTA_BASE = "deepset/roberta-base-squad2"
_DEFAULT_TYPES = TypeRecipe(
    model=_ROBERTA_BASE,
    training=TrainingSettings(epochs=3, learning_rate=4e-5, head_learning_rate=1e-3),
    window=256,
    frozen_share=1 / 3,
)
_DEFAULT_SPOILERS = SpoilerRecipe(
    model=_ROBERTA_BASE,
    training=TrainingSettings(
        epochs=1, learning_rate=5e-5, head_learning_rate=2e-3, batch_size=8, warmup=0.06
    ),
    window=288,
    overlap=48,
    frozen_share=1 / 3,
    dropout=False,
    steps=DecodingSettings(),
)
# The paper only names XLNet. The model size and the settings are those of its published code.
_PAPER_TYPES = TypeRecipe(
    model="xlnet/xlnet-large-cased",
    training=TrainingSettings(epochs=6, learning_rate=2e-5),
    window=128,
    balance_types=False,
)


def _make_paper_recipe(model: str, learning_rate: float, batch_size: int, rewrite: bool) -> SpoilerRecipe:
    """Return the paper's extractor. It states no epochs or window sizes, so these are SQuAD's usual ones."""
    return SpoilerRecipe(
        model=model,
        training=TrainingSettings(epochs=3, learning_rate=learning_rate, batch_size=batch_size),
        window=384,
        overlap=128,
        steps=DecodingSettings(rewrite=rewrite, phrase="five-words", passage="sentence", multi="repeat"),
        heads_by_type=False,
        all_windows=True,
    )


_DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"
RECIPES = {
    "default": (_DEFAULT_TYPES, _DEFAULT_SPOILERS),
    "distilbert": (_PAPER_TYPES, _make_paper_recipe(_DISTILBERT, 3e-5, 16, rewrite=False)),
    "roberta-base": (_PAPER_TYPES, _make_paper_recipe(_ROBERTA_BASE, 3e-5, 16, rewrite=True)),
    "roberta-large": (
        _PAPER_TYPES,
        _make_paper_recipe("deepset/roberta-large-squad2", 1e-5, 4, rewrite=True),
    ),
}
