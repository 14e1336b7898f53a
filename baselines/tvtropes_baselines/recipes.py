"""Recipes: named model settings, both those of *Spoiler in a Textstack* and this project's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from tvtropes_baselines.training.settings import TrainingSettings
from tvtropes_books import UserError

MODEL_TYPES = ("linear", "han", "ssc", "seqsc", "tagger", "blend")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ELECTRA = "google/electra-base-discriminator"
BERT = "google-bert/bert-base-uncased"
ROBERTA = "FacebookAI/roberta-base"
_Overrides = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True)
class ModelSettings(TrainingSettings):
    """Every setting of a run except its corpus. The field names are the keys of `settings.json`.

    Attributes:
        kind: The model type: one of `MODEL_TYPES`, or `mlm` for pretraining. SSC is single sentence
            classification, SeqSC sequential sentence classification, and HAN a hierarchical attention
            network.
        model: The pretrained encoder's Hugging Face id or directory. The HAN uses only its token embeddings.
        vectors: A GloVe or fastText text file that replaces those embeddings.
        head: The encoder output that SSC classifies: the `[CLS]` hidden state (`sequence`) or the pooler's.
        context: The maximum number of consecutive sentences in a chunk, which is encoded together.
        chunking: How a longer document is split: into chunks of equal size, or recursively.
        max_length: The maximum input length in tokens.
        loss: The sentence-level loss. `weighted-bce` weights positives by negatives / positives.
        genres: Whether the work's genres are ignored, input as a vector, or appended to the text as words.
        trope: Whether the trope name is prepended to the text.
        trope_dropout: The probability of omitting the trope name from a training example.
        dropout: The dropout rate before the classifier, and within the HAN.
        freeze: The number of lower encoder layers to freeze along with the embeddings. -1 freezes nothing.
        layers: The number of encoder layers to keep, or None for all.
        start_from: A run whose weights initialize the model.
        teacher: A run to distill.
        background: A file of unlabelled reviews to train on as negative examples.
        limit: The maximum number of documents to sample from each split.
        validation_limit: A value that overrides `limit` for the validation split.
        balanced: Whether documents without a spoiler are undersampled to 1:1 in all splits.
        balanced_training: Whether they are undersampled in the train split.
        lone_sentences: Whether each sentence is a separate example, encoded without context.
        descriptions: Whether the descriptions of the training works are added to the training data.
    """

    kind: str
    model: str = ""
    vectors: str = ""
    head: Literal["sequence", "pooled"] = "sequence"
    context: int = 1
    chunking: Literal["even", "recursive"] = "even"
    max_length: int = 128
    loss: Literal["weighted-bce", "bce", "focal"] = "weighted-bce"
    genres: Literal["none", "vector", "append"] = "none"
    trope: bool = False
    trope_dropout: float = 0.25
    dropout: float = 0.1
    freeze: int = -1
    layers: int | None = None
    start_from: str = ""
    teacher: str = ""
    background: str = ""
    limit: int | None = None
    validation_limit: int | None = None
    balanced: bool = False
    balanced_training: bool = False
    lone_sentences: bool = False
    descriptions: bool = False

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "ModelSettings":
        """Build from the contents of `settings.json`. Extra keys are ignored, and missing ones default."""
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})


@dataclass(frozen=True)
class Recipe:
    """A one-line `summary`, the default `settings`, and their overrides by corpus name (`by_corpus`)."""

    summary: str
    settings: ModelSettings
    by_corpus: _Overrides = field(default_factory=dict)


# The paper's sections 5.2 to 5.4. This project's dataset uses the settings of the published Books corpus.
_PAPER_SSC = ModelSettings(kind="ssc", batch_size=512, learning_rate=4e-5, max_length=96)
_PAPER_OVERRIDES: _Overrides = {"movies": {"max_length": 128}, "goodreads": {"learning_rate": 3e-5}}
_SEQSC: dict[str, Any] = {"kind": "seqsc", "context": 5, "max_length": 512}
_BASE = ModelSettings(kind="ssc", epochs=2, learning_rate=4e-5, head_learning_rate=1e-3, freeze=0)
_MINILM = replace(_BASE, model=MINILM, learning_rate=1e-4)
_TAGGER: dict[str, Any] = {"kind": "tagger", "context": 12, "max_length": 384, "trope": True}
_TAGGER_OVERRIDES: _Overrides = {"entries": {"descriptions": True}}

RECIPES = {
    "linear": Recipe("Logistic regression on TF-IDF features", ModelSettings(kind="linear")),
    "han": Recipe(
        "The paper's hierarchical attention network",
        ModelSettings(
            kind="han",
            model="sentence-transformers/all-mpnet-base-v2",
            context=100,
            max_length=4096,
            epochs=5,
            batch_size=64,
            micro_batch_size=64,  # its activations are small, and a GRU is inefficient on small batches
            learning_rate=1e-3,
            dropout=0.2,
        ),
    ),
    "electra": Recipe("The paper's SSC on ELECTRA", replace(_PAPER_SSC, model=ELECTRA), _PAPER_OVERRIDES),
    "electra-seq": Recipe(
        "The paper's SeqSC on ELECTRA, with five sentences",
        ModelSettings(model=ELECTRA, batch_size=128, learning_rate=1e-5, **_SEQSC),
        {"goodreads": {"genres": "append"}},
    ),
    "bert": Recipe("The paper's SSC on BERT", replace(_PAPER_SSC, model=BERT), _PAPER_OVERRIDES),
    "bert-cased": Recipe(
        "The paper's SSC on cased BERT",
        replace(_PAPER_SSC, model="google-bert/bert-base-cased"),
        _PAPER_OVERRIDES,
    ),
    "albert": Recipe(
        "The paper's SSC on ALBERT-large",
        replace(_PAPER_SSC, model="albert/albert-large-v2", batch_size=256, learning_rate=2e-5),
        {"movies": _PAPER_OVERRIDES["movies"]},
    ),
    "minilm": Recipe("SSC on MiniLM, for a CPU", _MINILM),
    "minilm-seq": Recipe("SeqSC on MiniLM, for a CPU", replace(_MINILM, **_SEQSC)),
    "roberta": Recipe("SSC on RoBERTa", replace(_BASE, model=ROBERTA)),
    "modernbert": Recipe("SSC on ModernBERT", replace(_BASE, model="answerdotai/ModernBERT-base")),
    "tagger": Recipe(
        "Word and sentence tagger on RoBERTa", replace(_BASE, model=ROBERTA, **_TAGGER), _TAGGER_OVERRIDES
    ),
    "minilm-tagger": Recipe("Tagger on MiniLM, for a CPU", replace(_MINILM, **_TAGGER), _TAGGER_OVERRIDES),
    "student": Recipe(
        "Three-layer tagger, for distillation with --teacher",
        replace(_MINILM, layers=3, learning_rate=2e-4, **_TAGGER),
        _TAGGER_OVERRIDES,
    ),
    "adapt": Recipe(
        "Adapts a tagger (--from) to unlabelled reviews (--background)",
        replace(_BASE, kind="tagger", epochs=1, limit=4000, balanced_training=True, lone_sentences=True),
    ),
}
PRETRAINING_SETTINGS = ModelSettings(
    kind="mlm", model=ROBERTA, epochs=1, learning_rate=5e-5, context=12, max_length=256, trope=True
)

_TRANSFORMER_TYPES = ("ssc", "seqsc", "tagger", "mlm")
_NEURAL_TYPES = ("han", *_TRANSFORMER_TYPES)
# The model types that each setting applies to. A setting that is not listed applies to all.
_APPLICABLE_TYPES = {
    **dict.fromkeys((f.name for f in fields(TrainingSettings) if f.name != "seed"), _NEURAL_TYPES),
    **dict.fromkeys("model max_length loss dropout trope_dropout start_from teacher".split(), _NEURAL_TYPES),
    **dict.fromkeys(("context", "chunking"), ("han", "seqsc", "tagger")),
    **dict.fromkeys(("freeze", "layers"), _TRANSFORMER_TYPES),
    "vectors": ("han",),
    "head": ("ssc",),
}


def make_settings(name: str, corpus: str, **changes: Any) -> ModelSettings:
    """Return the settings of the recipe `name` for the corpus named `corpus`, overridden by `changes`.

    Raises:
        UserError: There is no such recipe, or `override_settings` rejects `changes`.
    """
    if (recipe := RECIPES.get(name.lower())) is None:
        raise UserError(f"Unknown recipe {name}. Choose one of: {', '.join(RECIPES)}.")
    return override_settings(replace(recipe.settings, **recipe.by_corpus.get(corpus, {})), name, changes)


def override_settings(settings: ModelSettings, name: str, changes: Mapping[str, Any]) -> ModelSettings:
    """Return the `settings` of the recipe `name` with those `changes` that are not None.

    Setting `vectors` or `start_from` clears `model`, and `lone_sentences` sets `context` to 1.

    Raises:
        UserError: A change does not apply to the model type, or two changes conflict.
    """
    changes = {setting: value for setting, value in changes.items() if value is not None}
    for setting in changes:
        if settings.kind not in _APPLICABLE_TYPES.get(setting, [settings.kind]):
            raise UserError(f"{_to_option_name(setting)} does not apply to the recipe {name}.")
    sources = [_to_option_name(key) for key in ("model", "vectors", "start_from") if key in changes]
    if len(sources) > 1:
        raise UserError(f"{sources[0]} cannot be combined with {sources[1]}: both set the initial weights.")
    if sources:
        changes.setdefault("model", "")
    if changes.get("lone_sentences") and changes.setdefault("context", 1) != 1:
        raise UserError("--lone-sentences, implied by review-level labels, conflicts with --context.")
    return replace(settings, **changes)


def _to_option_name(setting: str) -> str:
    return "--from" if setting == "start_from" else f"--{setting.replace('_', '-')}"
