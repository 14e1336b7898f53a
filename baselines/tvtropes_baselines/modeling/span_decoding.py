"""Decoding of a spoiler sentence's word scores into contiguous spans.

Thresholding each word independently gives fragmented spans, whose gaps reveal the spoiler. Instead, a tagged
word scores its log odds minus those of the threshold, each span boundary has a cost, and the Viterbi
algorithm finds the tags with the highest total.
"""

from collections.abc import Sequence
from itertools import groupby, pairwise
from math import inf, log

from tvtropes_books import Span

# Tuned on validation data. A partly covered spoiler is still revealed, so spans use a lower threshold than
# the one that maximizes word F1.
THRESHOLD_FACTOR = 0.85
# The cost of a boundary, by the text between two words. Infinity keeps "step-son" and "3.5" together.
_GAP_COSTS = {" ": 1.0, **dict.fromkeys("-.,:/", inf)}
_PUNCTUATION_COST = 0.5


def decode_spans(
    text: str,
    words: Sequence[tuple[int, int]],
    log_odds: Sequence[float],
    threshold: float,
    threshold_scale: float = 1.0,
) -> list[Span]:
    """Find the spoiler spans of a sentence that is predicted to be a spoiler.

    Args:
        text: The sentence.
        words: The start and end offset of each word in `text`.
        log_odds: The calibrated log odds of each word.
        threshold: The run's word threshold, as a probability.
        threshold_scale: A factor from 0 to 1 for `threshold`. Spans grow monotonically as it decreases.

    Returns:
        Sorted, disjoint spans. If no word or every word is tagged, one span covers all of `text`.
    """
    threshold *= THRESHOLD_FACTOR
    if not words or threshold * threshold_scale <= 0:
        return [Span(0, len(text))]
    costs = [_GAP_COSTS.get(text[end:start], _PUNCTUATION_COST) for (_, end), (start, _) in pairwise(words)]
    tags = _decode_tags(log_odds, threshold, costs)
    if threshold_scale < 1 and any(tags):  # with no tags, the span is already maximal and must not shrink
        tags = _decode_tags(log_odds, threshold * threshold_scale, costs)
    if all(tags) or not any(tags):
        return [Span(0, len(text))]
    groups = (list(group) for is_tagged, group in groupby(range(len(words)), tags.__getitem__) if is_tagged)
    return [Span(words[indices[0]][0], words[indices[-1]][1]) for indices in groups]


def _decode_tags(log_odds: Sequence[float], threshold: float, costs: Sequence[float]) -> list[bool]:
    """Return the Viterbi path: whether each word is tagged. `costs[i]` is for a boundary after word i.

    With two states, the forward pass needs one number for each word: the margin of the best path that tags
    the word over the best path that does not.
    """
    threshold_log_odds = log(threshold / (1 - threshold))
    margins = [log_odds[0] - threshold_log_odds]
    for score, cost in zip(log_odds[1:], costs, strict=True):
        margins.append(score - threshold_log_odds + max(-cost, min(margins[-1], cost)))
    tags = [margins.pop() >= 0]
    for margin, cost in zip(reversed(margins), reversed(costs), strict=True):
        tags.append(margin >= (-cost if tags[-1] else cost))
    return tags[::-1]
