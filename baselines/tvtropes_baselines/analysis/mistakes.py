"""Error analysis: a model's most confident errors, and spoilers that the corpus probably failed to tag."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from tvtropes_baselines.data.document import Document, compute_overlap_mask
from tvtropes_baselines.modeling.scorer import Logits
from tvtropes_baselines.prediction.predictor import Predictor
from tvtropes_baselines.prediction.results import Prediction

# False positives, false negatives, and true positives whose predicted spans overlap no gold span.
ERROR_CATEGORIES = ("false_alarms", "misses", "wrong_words")


class MistakeCollector:
    """Counts the sentences in each category, and keeps the `max_examples` most confident of each."""

    def __init__(self, max_examples: int) -> None:
        self._max_examples = max_examples
        self._counts = Counter[str]()
        self._examples = defaultdict[str, list[tuple[float, dict[str, Any]]]](list)

    def add_errors(self, document: Document, predictions: Sequence[Prediction]) -> None:
        """Record each of the `predictions` for `document` that is in one of `ERROR_CATEGORIES`."""
        for index, prediction in enumerate(predictions):
            example = _build_example(document, index, prediction)
            gold_spans = example["true_spans"]
            if prediction.is_spoiler and not any(compute_overlap_mask(prediction.spans, gold_spans)):
                self._add_example(
                    "wrong_words" if gold_spans else "false_alarms", prediction.probability, example
                )
            elif gold_spans and not prediction.is_spoiler:
                self._add_example("misses", -prediction.probability, example)

    def add_untagged_spoilers(self, predictor: Predictor, document: Document, logits: Logits) -> None:
        """Record under "untagged" the false positives that match a tagged spoiler elsewhere on their page.

        The predictions combine `logits` with the evidence of `predictor`'s retriever, if it has one.
        """
        logits, evidence = predictor.apply_retrieved_evidence(document, logits)
        if not evidence:
            return
        for index, prediction in enumerate(predictor.decode_predictions(document, logits, words=False)):
            if prediction.is_spoiler and not document.labels[index]:
                change, passage = evidence.explain_score(index)
                if passage and change > 0:
                    example = {"id": document.id, **_build_example(document, index, prediction)}
                    self._add_example(
                        "untagged", prediction.probability, example | {"passage": passage._asdict()}
                    )

    def get_summary(self, category: str) -> dict[str, Any]:
        """Return the `count` of `category` and its `examples`, the most confident first."""
        return {"count": self._counts[category], "examples": [item[1] for item in self._examples[category]]}

    def _add_example(self, category: str, confidence: float, example: dict[str, Any]) -> None:
        """Count `example`, and insert it by descending `confidence`. Ties keep the corpus order."""
        self._counts[category] += 1
        insort(self._examples[category], (confidence, example), key=lambda item: -item[0])
        del self._examples[category][self._max_examples :]


def _build_example(document: Document, index: int, prediction: Prediction) -> dict[str, Any]:
    """Return the record of sentence `index`. In a corpus without spans, a gold span is a sentence."""
    sentence_spans = [(0, len(prediction.text))] * document.labels[index]
    return {
        "work": document.work,
        "trope": document.trope,
        "before": document.sentences[index - 1] if index else "",
        "text": prediction.text,
        "probability": round(prediction.probability, 4),
        "true_spans": list(map(list, document.spans[index] if document.spans else sentence_spans)),
        "spans": list(map(list, prediction.spans)),
    }
