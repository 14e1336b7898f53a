"""Choice of the threshold that reaches a target recall or precision on labelled data."""

from pathlib import Path

import numpy as np

from tvtropes_baselines.data import decontamination
from tvtropes_baselines.data.corpus import ALL_SPLIT, Corpus, open_corpus
from tvtropes_baselines.data.decontamination import Fingerprints
from tvtropes_baselines.modeling.calibration import PrecisionRecallCurve
from tvtropes_baselines.modeling.scorer import score_documents
from tvtropes_baselines.prediction.predictor import Predictor, ThresholdOptions
from tvtropes_books import UserError

MAX_SHARED_FRACTION = 0.25  # disjoint splits overlap only in stock phrases, far below this
_LEAKAGE_MESSAGE = (
    "The threshold would be fitted on {}, which holds the text being scored. "
    "Score another split, or give other labelled text with --tune-on."
)


def choose_threshold(
    predictor: Predictor,
    run: Path,
    options: ThresholdOptions,
    evaluated: Fingerprints | None = None,
    tropes: bool = True,
) -> float:
    """Choose the sentence threshold that reaches `options.recall` or `options.precision`.

    Args:
        predictor: The predictor that was loaded from `run`.
        run: The run's directory.
        options: The target, and the corpus to measure it on instead of the run's validation data.
        evaluated: Fingerprints of the evaluation sentences, which must not influence the threshold.
        tropes: Whether the model's input includes trope names.

    Returns:
        The highest threshold that reaches the recall, or the lowest that reaches the precision.

    Raises:
        UserError: There is no labelled data, it overlaps `evaluated`, or the precision is unreachable.
    """
    evaluated = np.empty(0, np.uint64) if evaluated is None else evaluated
    curve, name = predictor.calibration.validation, f"the validation data of {run}"
    if options.tune_on is not None:
        corpus = open_corpus(options.tune_on)
        curve, name = _compute_curve(predictor, run, corpus, evaluated, tropes), str(corpus.path)
    elif curve is None:
        raise UserError(
            f"{run}: --recall and --precision require --tune-on FILE, because this run has no validation "
            "curve. It was calibrated on unlabelled --background text, or saved without one."
        )
    elif curve.estimate_overlap(evaluated) > MAX_SHARED_FRACTION:
        raise UserError(_LEAKAGE_MESSAGE.format(name))
    if options.recall is not None:
        return max(threshold for threshold, recall, _ in curve.points if recall >= options.recall)
    target = options.precision or 0
    if thresholds := [threshold for threshold, _, precision in curve.points if precision >= target]:
        return min(thresholds)
    raise UserError(
        f"No threshold gives a precision of {target} on {name}. "
        f"The highest is {max(precision for *_, precision in curve.points):.3f}."
    )


def _compute_curve(
    predictor: Predictor, run: Path, corpus: Corpus, evaluated: Fingerprints, tropes: bool
) -> PrecisionRecallCurve:
    """Compute the precision-recall curve of `predictor` on `corpus`.

    The data is the validation split, or all of a single file that `run` was not trained on. Sentences that
    are in the run's training data or in `evaluated` are excluded.
    """
    runs = [run] if (run / decontamination.SEEN_FILE).exists() else []
    split = ALL_SPLIT if decontamination.choose_held_out_split(corpus, runs) == ALL_SPLIT else "validation"
    documents, name = corpus.load_split(split), corpus.describe_split(split)
    if predictor.settings.genres != "none":
        corpus.check_genres(documents)
    shared_mask = np.isin(decontamination.compute_fingerprints(documents), evaluated)
    if shared_mask.mean() > decontamination.MIN_UNSEEN_FRACTION:
        raise UserError(_LEAKAGE_MESSAGE.format(name))
    mask = decontamination.compute_unseen_mask(documents, name, runs) & ~shared_mask
    documents = corpus.check_classes(split, decontamination.filter_sentences(documents, mask))
    outputs = score_documents(predictor.scorer, documents.iterate(f"Scoring {name}", tropes))
    logits = np.concatenate([predictor.apply_retrieved_evidence(*output)[0].sentences for output in outputs])
    probabilities = predictor.calibration.sentences.to_probabilities(documents.max_pool_by_document(logits))
    return PrecisionRecallCurve.from_scores(probabilities, documents.annotated_labels)
