import pytest
from hypothesis import given
from hypothesis import strategies as st

from tvtropes_baselines.data.document import find_words
from tvtropes_baselines.modeling.span_decoding import decode_spans


def decode_span_texts(text, log_odds, threshold_scale=1.0):
    spans = decode_spans(text, find_words(text), log_odds, 0.5, threshold_scale)
    return [text[start:end] for start, end in spans]


@pytest.mark.parametrize(
    ("text", "log_odds", "expected"),
    [
        ("It was the old cook, sadly.", [-4, -4, 2, -1, 3, -4], ["the old cook"]),
        ("The villain is well written.", [-1, 0.3, -1, -1, 0.2], ["The villain is well written."]),
        ("It was Ann after all.", [-4, -4, 4, -4, -4], ["Ann"]),
        ("Ann dies, as we see, and Bob too.", [3, 3, -4, -4, -4, -4, 3, 3], ["Ann dies", "Bob too"]),
        ("It was his step-son then.", [-4, -4, -4, -2, 6, -4], ["step-son"]),
        ('"Ann dies!"', [3, 3], ['"Ann dies!"']),
        ("?!", [], ["?!"]),
    ],
)
def test_spans_are_contiguous_and_default_to_full_sentence(text, log_odds, expected):
    assert decode_span_texts(text, log_odds) == expected


@given(st.lists(st.integers(-6, 4), min_size=1, max_size=12))
def test_spans_grow_monotonically_as_threshold_scale_decreases(log_odds):
    text = " ".join("abcdefghijkl"[: len(log_odds)])
    steps = [
        set(" ".join(decode_span_texts(text, log_odds, threshold_scale)).split())
        for threshold_scale in (1, 0.5, 0.1, 0.01, 0)
    ]
    assert steps == sorted(steps, key=len) and all(map(set.issubset, steps, steps[1:]))
    assert steps[-1] == set(text.split())
