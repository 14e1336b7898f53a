"""Compare span decoding strategies, and measure sentence segmentation on informally typed text.

python -m benchmarks.hiding RUN DATA [--split validation] [--limit 3000]

All strategies decode the same logits, so they flag the same sentences.
"""

import argparse
import json
import re
from collections import Counter
from itertools import accumulate, groupby, starmap
from pathlib import Path

from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.data.segmentation import segment_text
from tvtropes_baselines.evaluation.evaluator import build_evaluation_set
from tvtropes_baselines.evaluation.scoring import LabeledPredictions, compute_metrics
from tvtropes_baselines.modeling.scorer import score_documents
from tvtropes_baselines.prediction import Predictor
from tvtropes_books.sentences import split_sentences

METRICS = ("word_f1", "span_f1", "span_exact_f1", "spans_hidden_whole")
# For each style: the separator between sentences, and a transformation that preserves offsets.
TYPING_STYLES = {
    "as written": (" ", str),
    "no space after a stop": ("", str),
    "lower case": (" ", lambda text: "".join(character.lower()[0] for character in text)),
    "<br/> between": ("<br/>", str),
}
SEGMENTERS = {"build": split_sentences, "predict": segment_text}


def decode_word_by_word(prediction, threshold):
    """Replace the spans of `prediction` by the words that reach `threshold`, or else the top-scoring word."""
    if not (prediction.is_spoiler and prediction.words):
        return prediction
    threshold = min(threshold, max(word.probability for word in prediction.words))
    groups = groupby(prediction.words, lambda word: word.probability >= threshold)
    runs = [list(words) for is_spoiler, words in groups if is_spoiler]
    return prediction._replace(spans=[(words[0].start, words[-1].end) for words in runs])


def is_fully_covered(prediction):
    """Return whether one span of `prediction` covers all words of its sentence."""
    (start, end), *other_spans = prediction.spans
    return not other_spans and not re.search(r"\w", prediction.text[:start] + prediction.text[end:])


def compare_decoders(predictor, evaluation_set):
    """Return the span metrics of each decoding strategy on `evaluation_set`."""
    outputs = list(score_documents(predictor.scorer, evaluation_set.documents.iterate("Scoring")))
    phrases = list(starmap(predictor.decode_predictions, outputs))
    threshold = predictor.calibration.words.threshold
    sentence_predictor = predictor.override_threshold(None, whole_sentences=True)
    strategies = {
        "word by word": [[decode_word_by_word(p, threshold) for p in document] for document in phrases],
        "phrases": phrases,
        "whole sentences": list(starmap(sentence_predictor.decode_predictions, outputs)),
    }
    results = {}
    for name, predictions in strategies.items():
        labeled = LabeledPredictions.collect(evaluation_set.documents, predictions)
        metrics = compute_metrics(labeled.take(evaluation_set.unseen_mask), None)
        flagged = [p for document in predictions for p in document if p.is_spoiler]
        results[name] = {
            **{metric: metrics[metric] for metric in METRICS},
            "spans_a_flagged_sentence": round(sum(len(p.spans) for p in flagged) / len(flagged), 3),
            "flagged_sentences_hidden_whole": round(sum(map(is_fully_covered, flagged)) / len(flagged), 3),
        }
    return results


def count_boundary_errors(documents):
    """Compare each segmenter with the corpus's boundaries, in `documents` whose sentences end in [.!?]."""
    references = [d.sentences for d in documents if all(re.search(r"[.!?][\"”)]?$", s) for s in d.sentences)]
    results = {}
    for style, (separator, transform) in TYPING_STYLES.items():
        for name, segment in SEGMENTERS.items():
            counts = results[f"{style}, {name}"] = Counter()
            for sentences in references:
                expected = set(accumulate(len(sentence + separator) for sentence in sentences[:-1]))
                actual = {start for start, *_ in segment(transform(separator.join(sentences)))[1:]}
                counts.update(ends=len(expected), missed=len(expected - actual), false=len(actual - expected))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data")
    parser.add_argument("--split", default="validation")
    parser.add_argument("--limit", type=int)
    options = parser.parse_args()
    corpus = open_corpus(options.data)
    evaluation_set = build_evaluation_set([options.run], corpus, options.split, options.limit)
    report = {
        "split": evaluation_set.split,
        **evaluation_set.documents.get_summary(),
        "hiding": compare_decoders(Predictor.load(options.run), evaluation_set),
        "cuts": count_boundary_errors(evaluation_set.documents),
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
