"""Word statistics of a work's page, as evidence on whether another text about that work is a spoiler.

A stem is evidence to the extent that its spoiler rate on the page differs from the page's overall rate. The
page's tagging rate therefore cancels out: a page that tags everything or nothing changes no score, and one
with shuffled tags changes none on average.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log, sqrt, tanh
from typing import NamedTuple

from more_itertools import map_reduce

from tvtropes_baselines.data.document import compute_overlap_mask, find_words
from tvtropes_baselines.data.sampling import hash_text

# Tuned on validation works.
_PRIOR_COUNT = 3  # shrinks the evidence of a stem that occurs once to a quarter
_MIN_IDF = 2.5  # a stem in more than exp(-2.5) of the dataset's sentences has no weight
_FREQUENCY_SMOOTHING = 1e-5
_MIN_SENTENCE_COUNT = 2000
_VARIANCE_SMOOTHING = 0.01
# The first five letters of each word of `find_words`, which works as well here as a real stemmer.
_STEM = re.compile(r"((?:\w['’](?!s\b))?\w{1,5})\w*(?:['’]\w+)*")


class Passage(NamedTuple):
    """A sentence of a work's page. The field names are the keys of the output's `known_passage`.

    Attributes:
        text: The sentence.
        spans: The start and end offsets of its spoiler spans.
        entry: The id of its entry. Empty for a sentence of the description.
        trope: The trope of its entry. Empty for a sentence of the description.
    """

    text: str
    spans: Sequence[tuple[int, int]]
    entry: str
    trope: str

    def get_stem_labels(self) -> dict[str, float]:
        """Label each stem: 1 inside a span, 0.5 elsewhere in a spoiler sentence, 0 in any other sentence."""
        stems = extract_stems(self.text)
        if not self.spans:
            return dict.fromkeys(stems, 0.0)
        pairs = zip(stems, compute_overlap_mask(find_words(self.text), self.spans), strict=True)
        return dict.fromkeys(stems, 0.5) | {stem: 1.0 for stem, is_in_span in pairs if is_in_span}


class Evidence(NamedTuple):
    """A page's evidence about one sentence. Positive values indicate a spoiler.

    Attributes:
        sentence: The evidence for the sentence, from -1 to 1.
        words: The evidence for each of its words.
    """

    sentence: float
    words: list[float]


def extract_stems(text: str) -> list[str]:
    """Return one lowercase stem for each word that `find_words` finds in `text`."""
    return [stem.lower() for stem in _STEM.findall(text.replace("’", "'"))]


def count_stems(passages: Iterable[Passage]) -> tuple[Counter[str], Counter[str]]:
    """Return, for each stem, the number of `passages` that contain it and the sum of its spoiler labels."""
    counts, spoiler_counts = Counter[str](), Counter[str]()
    for passage in passages:
        counts.update((labels := passage.get_stem_labels()).keys())
        if passage.spans:
            spoiler_counts.update(labels)
    return counts, spoiler_counts


def compute_idf(containing_count: int, sentence_count: int) -> float:
    """Return the weight of a stem that is in `containing_count` of a dataset's `sentence_count` sentences.

    This is the inverse document frequency in excess of `_MIN_IDF`. A small dataset is treated as one of
    `_MIN_SENTENCE_COUNT` sentences, so that a stem with a few occurrences is still rare.
    """
    frequency = (containing_count - 1) / max(sentence_count, _MIN_SENTENCE_COUNT)
    return max(-log(frequency + _FREQUENCY_SMOOTHING) - _MIN_IDF, 0.0)


@dataclass(frozen=True)
class WorkPage:
    """The statistics of one work's page.

    Attributes:
        work: The page name.
        stems: For each stem with a nonzero weight, its two `count_stems` values and its `compute_idf` weight.
        total_count: The sum of the passage counts of all stems.
        total_spoiler_count: The sum of the spoiler labels of all stems.
        load_passages: A function that loads the page's text, which only explanations and exclusions need.
    """

    work: str
    stems: Mapping[str, Sequence[float]]
    total_count: float
    total_spoiler_count: float
    load_passages: Callable[[], list[Passage]]

    @cached_property
    def passages(self) -> list[Passage]:
        """The sentences of the page, loaded on first use."""
        return self.load_passages()

    @cached_property
    def _passages_by_entry(self) -> dict[str, list[Passage]]:
        return map_reduce(self.passages, lambda passage: passage.entry)

    @cached_property
    def _passages_by_hash(self) -> dict[int, list[Passage]]:
        return map_reduce(self.passages, lambda passage: hash_text([passage.text]))

    def find_entries(self, sentences: Iterable[str]) -> set[str]:
        """Return the ids of the entries that contain any of `sentences`, compared by `hash_text`."""
        return {p.entry for text in sentences for p in self._passages_by_hash.get(hash_text([text]), ())}

    def compute_evidence(self, sentences: Iterable[str], excluded_ids: Collection[str]) -> list[Evidence]:
        """Return the evidence for each of `sentences`, as if the page lacked the entries `excluded_ids`.

        A word's evidence is its stem's smoothed excess spoiler rate, in standard deviations, times its IDF
        weight. A sentence's is the tanh of the sum over its distinct stems, normalized for their number.
        """
        excluded = (passage for entry in excluded_ids for passage in self._passages_by_entry.get(entry, ()))
        excluded_counts, excluded_spoiler_counts = count_stems(excluded)
        total_count = self.total_count - excluded_counts.total()
        base_rate = (self.total_spoiler_count - excluded_spoiler_counts.total()) / max(total_count, 1)
        deviation = sqrt(base_rate * (1 - base_rate) + _VARIANCE_SMOOTHING)

        def score_stem(stem: str) -> float:
            count, spoiler_count, idf = self.stems[stem]
            count -= excluded_counts.get(stem, 0)
            spoiler_count -= excluded_spoiler_counts.get(stem, 0)
            return idf * (spoiler_count - base_rate * count) / (count + _PRIOR_COUNT) / deviation / 4

        def score_sentence(stems: list[str]) -> Evidence:
            scores = {stem: score_stem(stem) if stem in self.stems else 0.0 for stem in stems}
            return Evidence(tanh(sum(scores.values()) / sqrt(len(scores) + 1)), [scores[s] for s in stems])

        return [score_sentence(extract_stems(text)) for text in sentences]

    def find_supporting_passage(
        self, sentence: str, evidence: Evidence, excluded_ids: Collection[str]
    ) -> Passage | None:
        """Return the passage whose stems account best for the `evidence` of `sentence`, or None if none does.

        Only spoiler passages can support positive evidence, and only untagged ones negative evidence. The
        entries `excluded_ids` are skipped.
        """
        scores = dict(zip(extract_stems(sentence), evidence.words, strict=True))

        def compute_support(passage: Passage) -> float:
            stems = set(extract_stems(passage.text))
            return evidence.sentence * sum(scores.get(stem, 0) for stem in stems) / sqrt(len(stems) + 10)

        candidates = (passage for passage in self.passages if bool(passage.spans) == (evidence.sentence > 0))
        best = max((p for p in candidates if p.entry not in excluded_ids), key=compute_support, default=None)
        return best if best and compute_support(best) > 0 else None
