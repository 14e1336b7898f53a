"""Inference with a saved run: logits, retrieved evidence, calibration, thresholds and span decoding."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import starmap, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from tvtropes_baselines.data.document import Document, find_words
from tvtropes_baselines.data.genres import GenreVotes, validate_genre_votes
from tvtropes_baselines.data.segmentation import SentenceSegment, Text
from tvtropes_baselines.modeling.calibration import Calibration
from tvtropes_baselines.modeling.loading import load_calibration, load_scorer, load_settings
from tvtropes_baselines.modeling.scorer import FloatArray, Logits, Scorer, score_documents
from tvtropes_baselines.modeling.span_decoding import decode_spans
from tvtropes_baselines.prediction.results import Prediction, Result, Word
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_baselines.runs import hub
from tvtropes_books import Span, UserError
from tvtropes_books.text.spans import clip_spans, normalize_spans

if TYPE_CHECKING:
    from tvtropes_baselines.data.corpus import Corpus
    from tvtropes_baselines.prediction.retrieval.retriever import KnownSpoilerRetriever, RetrievalResult


@dataclass(frozen=True)
class ThresholdOptions:
    """Validated options that override a run's threshold. `Predictor.load` describes each of them."""

    threshold: float | None = None
    recall: float | None = None
    precision: float | None = None
    tune_on: "str | Path | Corpus | None" = None
    whole_sentences: bool = False

    def __post_init__(self) -> None:
        names = [name for name in ("threshold", "recall", "precision") if getattr(self, name) is not None]
        if len(names) > 1:
            raise UserError(f"Give only one of {' and '.join(f'--{name}' for name in names)}.")
        if names and not 0 <= (value := getattr(self, names[0])) <= 1:
            raise UserError(f"The {names[0]} must be a number from 0 to 1, not {value}.")
        if self.tune_on is not None and not self.needs_labels:
            raise UserError("--tune-on requires --recall or --precision.")

    @property
    def needs_labels(self) -> bool:
        """Whether the threshold must be chosen on labelled data."""
        return self.recall is not None or self.precision is not None


@dataclass(frozen=True)
class Predictor:
    """A trained and calibrated spoiler detector. It is immutable, so threads may share it.

    Example:
        >>> predictor = Predictor.load("runs/tagger")
        >>> predictor.predict("A fine book. The cook did it.").hide("discord")
        'A fine book. ||The cook did it.||'

    Attributes:
        settings: The settings that the run was trained with.
        scorer: The model that computes logits.
        calibration: The Platt scalers and thresholds for sentences and words.
        threshold_scale: A factor for the word threshold. At 0, spans cover complete sentences.
        retriever: The source of evidence from the works' pages, if any.
    """

    settings: ModelSettings
    scorer: Scorer
    calibration: Calibration
    threshold_scale: float = 1.0
    retriever: "KnownSpoilerRetriever | None" = None

    @classmethod
    def load(
        cls,
        run: str | Path,
        threshold: float | None = None,
        exact: bool = False,
        *,
        recall: float | None = None,
        precision: float | None = None,
        tune_on: "str | Path | Corpus | None" = None,
        whole_sentences: bool = False,
        known: str | Path | None = None,
    ) -> "Predictor":
        """Load a saved run or an export.

        Args:
            run: The run's directory, or `hf://owner/name`.
            threshold: The probability from which a sentence is a spoiler. The default is the run's.
            exact: Compute in float32 with torch, instead of int8 or 16 bits.
            recall: Choose the highest threshold that reaches this recall.
            precision: Choose the lowest threshold that reaches this precision.
            tune_on: A labelled corpus on which to measure `recall` or `precision`. The default is the
                run's validation data.
            whole_sentences: Predict spans that cover complete sentences, even with a tagger.
            known: A dataset whose pages adjust the scores of texts that name their work.

        Returns:
            The predictor.

        Raises:
            UserError: The run cannot be read, the options conflict, or no threshold reaches `precision`.
        """
        options = ThresholdOptions(threshold, recall, precision, tune_on, whole_sentences)
        settings = load_settings(directory := hub.resolve_run(run))
        predictor = cls(settings, load_scorer(directory, settings, exact), load_calibration(directory))
        predictor = predictor.attach_retriever(known)
        if options.needs_labels:
            from tvtropes_baselines.prediction.thresholds import choose_threshold  # slow to import

            threshold = choose_threshold(predictor, directory, options)
        return predictor.override_threshold(threshold, whole_sentences)

    @property
    def threshold(self) -> float:
        """The probability from which a sentence is predicted to be a spoiler."""
        return self.calibration.sentences.threshold

    def predict(
        self,
        text: str | None,
        trope: str = "",
        genres: GenreVotes | None = None,
        *,
        work: str = "",
        explain: bool = False,
    ) -> Result:
        """Find the spoilers in one document.

        Args:
            text: The document, of any length. Spans that it marks as spoilers are kept in the result.
            trope: The trope's name, for a model that was trained with trope names.
            genres: The votes for each genre group, for a model that was trained with genres.
            work: The title of the work that `text` is about.
            explain: Fill `Result.bases` with the effect of the work's page on each sentence.

        Returns:
            The predictions for `text`.

        Raises:
            TypeError: `text` is not a string or None.
            UserError: `work` is given, but the predictor was loaded without `known`.
        """
        if not isinstance(text, str | None):
            raise TypeError("predict takes one string. For several documents, use stream.")
        if work and not self.retriever:
            raise UserError("`work` requires a dataset: pass one to Predictor.load as `known`.")
        votes = validate_genre_votes(genres or {})
        return next(self.stream([Text(text or "", trope, votes, work=work)], explain=explain))

    def stream(
        self, texts: Iterable[str | Text | None], words: bool = True, explain: bool = False
    ) -> Iterator[Result]:
        """Find the spoilers in many documents, in batches. This is much faster than `predict` in a loop.

        Args:
            texts: The documents, which are consumed lazily. None and NaN count as empty texts.
            words: Compute the probability of each word. Turning this off is faster, and changes no span.
            explain: Fill `Result.bases` with the effect of the work's page on each sentence.

        Yields:
            The predictions for each document, in order.

        Raises:
            TypeError: `texts` is a single string.
        """
        if isinstance(texts, str):
            raise TypeError("stream takes several documents. For one string, use predict.")
        for document, logits in score_documents(self.scorer, map(_to_document, texts)):
            logits, evidence = self.apply_retrieved_evidence(document, logits)
            pairs = zip(self.decode_predictions(document, logits, words), document.segments, strict=True)
            sentences = [_align_with_source(prediction, segment, document) for prediction, segment in pairs]
            yield Result(
                document.source,
                sentences,
                [segment.start for segment in document.segments],
                document.marks,
                evidence and evidence.page.work,
                list(map(evidence.explain_score, range(len(sentences)))) if evidence and explain else (),
            )

    def predict_documents(self, documents: Iterable[Document]) -> Iterator[list[Prediction]]:
        """Yield the predictions for each of the normalized `documents`, without retrieved evidence."""
        return starmap(self.decode_predictions, score_documents(self.scorer, documents))

    def attach_retriever(self, dataset: str | Path | None, evaluating: bool = False) -> "Predictor":
        """Return a copy that retrieves evidence from `dataset`, or this predictor if `dataset` is None.

        With `evaluating`, entries that share a sentence with a document are excluded from its evidence.
        """
        if dataset is None:
            return self
        from tvtropes_baselines.prediction.retrieval.retriever import KnownSpoilerRetriever  # slow to import

        return replace(self, retriever=KnownSpoilerRetriever(dataset, evaluating))

    def override_threshold(self, threshold: float | None, whole_sentences: bool = False) -> "Predictor":
        """Return a copy with this sentence `threshold`. A lower one also scales the word threshold down."""
        threshold = self.threshold if threshold is None else threshold
        scale = threshold / self.threshold if threshold < self.threshold else 1.0
        scaler = replace(self.calibration.sentences, threshold=threshold)
        calibration = replace(self.calibration, sentences=scaler)
        return replace(self, calibration=calibration, threshold_scale=0 if whole_sentences else scale)

    def apply_retrieved_evidence(
        self, document: Document, logits: Logits
    ) -> "tuple[Logits, RetrievalResult | None]":
        """Add evidence from the page of `document.work` to `logits`, and return both.

        Return `logits` unchanged and None if no retriever is attached or no single work matches.
        """
        if self.retriever is None:
            return logits, None
        evidence = self.retriever.retrieve(document.work, document.sentences, document.id)
        return evidence.adjust_logits(logits, self.calibration) if evidence else logits, evidence

    def decode_predictions(self, document: Document, logits: Logits, words: bool = True) -> list[Prediction]:
        """Calibrate and threshold `logits`. With `words`, also fill `Prediction.words`."""
        probabilities = self.calibration.sentences.to_probabilities(logits.sentences).tolist()
        predictions = []
        for text, probability, word_logits in zip_longest(document.sentences, probabilities, logits.words):
            spans = self._decode_spans(text, word_logits) if text and probability >= self.threshold else []
            scored_words = self._score_words(text, word_logits) if words else []
            predictions.append(Prediction(text, probability, bool(spans), spans, scored_words))
        return predictions

    def _decode_spans(self, text: str, word_logits: FloatArray | None) -> list[Span]:
        if word_logits is None or (scaler := self.calibration.words) is None:
            return [Span(0, len(text))]
        log_odds = scaler.to_log_odds(word_logits).tolist()
        return decode_spans(text, find_words(text), log_odds, scaler.threshold, self.threshold_scale)

    def _score_words(self, text: str, word_logits: FloatArray | None) -> list[Word]:
        if word_logits is None or (scaler := self.calibration.words) is None:
            return []
        pairs = zip(find_words(text), scaler.to_probabilities(word_logits).tolist(), strict=True)
        return [Word(start, end, probability) for (start, end), probability in pairs]


def _to_document(text: str | Text | None) -> Document:
    if text is None or text != text:  # pandas represents an empty cell as NaN
        text = ""
    return Document.from_text(text if isinstance(text, Text) else Text(text))


def _align_with_source(prediction: Prediction, segment: SentenceSegment, document: Document) -> Prediction:
    """Convert `prediction` to the text and offsets of `document.source`, and add its marked spans."""
    text = document.source[segment.start : segment.end]
    if text == prediction.text and not document.marks.spans:
        return prediction
    marked_spans = clip_spans(document.marks.spans, segment.start, segment.end)
    spans = normalize_spans(text, sorted([*starmap(segment.to_source_span, prediction.spans), *marked_spans]))
    words = [Word(*segment.to_source_span(w.start, w.end), w.probability) for w in prediction.words]
    return Prediction(text, prediction.probability, bool(spans), list(spans), words)
