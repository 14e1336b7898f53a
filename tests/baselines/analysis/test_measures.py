"""Each analysis, on a stub model whose outputs can be computed by hand."""

from types import SimpleNamespace

import numpy as np
import pytest

from tvtropes_baselines.analysis import attention, entities, erasure
from tvtropes_baselines.analysis.mistakes import ERROR_CATEGORIES, MistakeCollector
from tvtropes_baselines.data.document import Document, find_words
from tvtropes_baselines.evaluation import published_results
from tvtropes_baselines.modeling.calibration import Calibration, PlattScaler
from tvtropes_baselines.modeling.scorer import Logits
from tvtropes_baselines.modeling.tokenization import Window
from tvtropes_baselines.prediction import Predictor
from tvtropes_baselines.prediction.results import Prediction
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_books import Span

SCALER = PlattScaler(0.5, -1)


def make_document(*marked, work="W"):
    """Return a document of the `marked` sentences, in which [brackets] enclose the spoiler spans."""
    texts, spans = [], []
    for source in marked:
        segments = source.replace("]", "[").split("[")
        ends = np.cumsum([len(segment) for segment in segments]).tolist()
        texts.append("".join(segments))
        spans.append([Span(ends[index - 1], ends[index]) for index in range(1, len(segments), 2)])
    return Document(texts, "Trope", work=work, labels=list(map(bool, spans)), spans=spans)


def make_stub_predictor(inputs, kind="seqsc", **settings):
    """Return a predictor that records its `inputs`. A logit is 4 per "dies" minus 0.1 per word."""

    def compute_logits(documents):
        inputs.extend(documents)
        texts = [text for d in documents for text in d.sentences]
        return Logits(np.array([4 * text.count("dies") - 0.1 * len(find_words(text)) for text in texts]), [])

    return Predictor(
        ModelSettings(kind=kind, **settings),
        SimpleNamespace(compute_logits=compute_logits),
        Calibration(SCALER),
    )


def find_cases(predictor, *documents):
    scored = zip(documents, predictor.predict_documents(documents), strict=True)
    return [
        case
        for d, predictions in scored
        for case in erasure.find_erasure_cases(d, predictions, predictor.settings)
    ]


def test_cases_have_exactly_one_partial_span():
    entry = make_document(
        "No span.", "[All of it.]", "[Two] of [them].", "[Ann].", "A [bcdefghijklmnopqrs]", "So [Ann] wins."
    )
    [case] = find_cases(make_stub_predictor([]), entry)
    assert (case.text, case.span, case.context.sentences) == ("So Ann wins.", (3, 6), ["So Ann wins."])


def test_control_has_same_word_count_and_another_start():
    texts = [f"a b c d e {number}" for number in range(10, 60)]
    controls = [erasure.sample_control_span(text, Span(2, 5)) for text in texts]
    assert set(controls) == {(0, 3), (4, 7), (6, 9), (8, 12)}
    assert controls == [erasure.sample_control_span(text, Span(2, 5)) for text in texts]


def test_erasure_changes_only_the_target_sentence():
    predictor = make_stub_predictor(inputs := [], context=2)
    cases = find_cases(predictor, make_document("One.", "Two.", "Three.", "Ann [dies] , sadly."))
    inputs.clear()
    erasure.score_erasures(predictor, cases)
    assert [(d.trope, *d.sentences) for d in inputs[:2]] == [
        ("Trope", "Three.", "Ann, sadly."),
        ("Trope", "Three.", "dies"),
    ]


def test_blend_context_is_the_complete_document():
    [case] = find_cases(make_stub_predictor([], "blend"), make_document("One.", "Ann [dies].", "Three."))
    assert (case.context.sentences, case.position) == (["One.", "Ann dies.", "Three."], 1)


def test_erasure_statistics_and_histograms():
    predictor = make_stub_predictor([])
    documents = [make_document(f"{name} [dies].", work=name) for name in ("Ann", "Bob", "Cid")]
    cases = find_cases(predictor, *documents, make_document("[Dee] dies."))
    summary = erasure.summarize_erasures(cases, erasure.score_erasures(predictor, cases), SCALER)
    for key in [*published_results.ERASURE, "mostly_kept_uncalibrated"]:
        assert (summary["spoiler"][key], summary["control"][key]) == (0.75, 0.25)
    # Calibrated logits: 0.9 for the sentence, -1.05 for the name alone, and 0.95 for the verb alone.
    mean = 0.75 * 0.25923 + 0.25 * 0.72112 - 0.71095
    assert summary["spoiler"]["mean_change_without_span"] == pytest.approx(mean, abs=1e-4)
    counts = zip(summary["bin_edges"], summary["spoiler"]["changes_without_span"], strict=False)
    assert {low: count for low, count in counts if count} == {-0.5: 3, 0.0: 1}
    assert summary["control_overlap"] == 0


def test_retention_and_control_overlap_on_known_values():
    case = erasure.ErasureCase(make_document("[ab cd] ef"), 0, Span(0, 5), Span(3, 8), 0.5)
    # Inverting the scaler doubles the logit, which squares the odds: 1:1 stays 1:1, and 6:7 becomes 36:49.
    # The span alone therefore keeps 92% of the calibrated probability, but 85% of the uncalibrated one.
    scores = np.array([[[0.5], [0.25], [6 / 13]]] * 2)
    summary = erasure.summarize_erasures([case], scores, PlattScaler(0.5, 0))
    assert summary["spoiler"]["mostly_kept_with_span_alone"] == 1
    assert summary["spoiler"]["mostly_kept_uncalibrated"] == 0
    assert summary["control_overlap"] == 0.4


@pytest.mark.parametrize(
    ("span", "expected"),
    [((6, 13), (True, True)), ((6, 14), (True, True)), ((3, 13), (True, False)), ((0, 5), (False, False))],
)
def test_classify_entity_overlap(span, expected):
    assert entities.classify_entity_overlap("It is Ann Lee.", Span(*span), [Span(6, 13)]) == expected


def test_entity_table_uses_largest_changes_of_each_sign():
    name, phrase, verb = find_cases(
        make_stub_predictor([]), make_document("[Ann] dies now", "[Ann dies] now", "Ann [dies] now")
    )
    cases = [phrase] * 100 + [name] * 100 + [verb] * 100 + [phrase] * 50 + [name]
    changes = np.repeat([0.1, 0.5, -0.5, -0.1, 0], [100, 100, 100, 50, 1])
    table = entities.compute_entity_table(
        cases, changes, lambda texts: {text: [Span(0, 3)] for text in texts}
    )
    assert [tuple(row.values())[:5] for row in table] == [
        ("positive", 1000, 200, 1, 0.5),
        ("negative", 1000, 150, 0.3333, 0),
        ("positive", 100, 100, 1, 1),
        ("negative", 100, 100, 0, 0),
    ]


def test_genre_attention_excludes_special_tokens_and_padding():
    window = Window([0] * 7, [], [2, 6], range(5, 6), [])  # [CLS] a [SEP] b c genre [SEP]
    first_layer = [[0.5, 0.1, 0.1, 0.1, 0.0, 0.2, 0.0, 0], [0.1, 0.1, 0.1, 0.1, 0.0, 0.4, 0.2, 0]]
    second_layer = [[0, 1, 0, 0, 0, 0, 0, 0]] * 2
    assert attention.compute_genre_attention_fractions(
        window, np.array([first_layer, second_layer])
    ) == pytest.approx([0.25, 0.6, 0])


def test_collector_keeps_most_confident_errors():
    entry = make_document("a b", "c d", "e f", "[g] h", "[i] j", "[k] l", "[m] n", "o p")
    probabilities_and_starts = [
        (0.6, 0),
        (0.9, 0),
        (0.8, 0),
        (0.3, None),
        (0.1, None),
        (0.7, 2),
        (0.9, 0),
        (0.2, None),
    ]
    collector = MistakeCollector(max_examples=2)
    collector.add_errors(
        entry,
        [
            Prediction(text, p, start is not None, [] if start is None else [Span(start, start + 1)], [])
            for text, (p, start) in zip(entry.sentences, probabilities_and_starts, strict=True)
        ],
    )
    summaries = {category: collector.get_summary(category) for category in ERROR_CATEGORIES}
    assert {name: (s["count"], [e["text"] for e in s["examples"]]) for name, s in summaries.items()} == {
        "false_alarms": (3, ["c d", "e f"]),
        "misses": (2, ["i j", "g h"]),
        "wrong_words": (1, ["k l"]),
    }
