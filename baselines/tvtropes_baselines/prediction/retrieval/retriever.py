"""The implementation of `--known`: look up a text's work, and add its page's evidence to the logits."""

import logging
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tvtropes_baselines.modeling.calibration import Calibration
from tvtropes_baselines.modeling.scorer import Logits
from tvtropes_baselines.prediction.retrieval.index import PageIndex
from tvtropes_baselines.prediction.retrieval.page import Evidence, Passage, WorkPage
from tvtropes_baselines.prediction.retrieval.titles import WorkCandidate, match_title
from tvtropes_books import UserError

logger = logging.getLogger(__name__)

# The weights of evidence in calibrated log odds, fitted on validation works by `benchmarks.known fit`.
SENTENCE_WEIGHT = 5.66
WORD_WEIGHTS = (4.79, 0.43)  # of the evidence for the word's sentence, and for the word itself
_MIN_ATTRIBUTED_CHANGE = 0.25  # a smaller change of the log odds is not attributed to a passage
_MAX_WARNINGS = 10


class ScoreExplanation(NamedTuple):
    """The effect of a work's page on the score of one sentence.

    Attributes:
        change: The amount that was added to the sentence's log odds.
        passage: The page's sentence that contributes most to `change`, or None if `change` is small.
    """

    change: float
    passage: Passage | None


class RetrievalResult(NamedTuple):
    """The evidence of a work's page about one document.

    Attributes:
        page: The work's page.
        sentences: The document's sentences.
        evidence: The evidence for each of `sentences`.
        excluded_ids: The entries of `page` that did not contribute to `evidence`.
    """

    page: WorkPage
    sentences: Sequence[str]
    evidence: list[Evidence]
    excluded_ids: Collection[str]

    def adjust_logits(self, logits: Logits, calibration: Calibration) -> Logits:
        """Return `logits` plus the weighted evidence.

        The weights are in calibrated log odds, so they are divided by the slopes of `calibration`.
        """
        changes = SENTENCE_WEIGHT * np.array([evidence.sentence for evidence in self.evidence])
        words = logits.words
        if words and calibration.words:
            sentence_weight, word_weight = (weight / calibration.words.slope for weight in WORD_WEIGHTS)
            pairs = zip(words, self.evidence, strict=True)
            words = [row + sentence_weight * e.sentence + word_weight * np.array(e.words) for row, e in pairs]
        return Logits(logits.sentences + changes / calibration.sentences.slope, words)

    def explain_score(self, index: int) -> ScoreExplanation:
        """Return the change to the log odds of the sentence at `index`, with its supporting passage."""
        change = SENTENCE_WEIGHT * (evidence := self.evidence[index]).sentence
        if abs(change) < _MIN_ATTRIBUTED_CHANGE:
            return ScoreExplanation(change, None)
        passage = self.page.find_supporting_passage(self.sentences[index], evidence, self.excluded_ids)
        return ScoreExplanation(change, passage)


class KnownSpoilerRetriever:
    """A thread-safe source of evidence from the pages of a dataset.

    An entry is never evidence for itself: the entry with a document's id is always excluded.

    Args:
        data: A directory or file that `build` wrote.
        evaluating: Also exclude every entry that contains one of the document's sentences, so that labels
            cannot leak into metrics, and log no warnings about titles. Otherwise, a quotation of the page
            gets the page's evidence.

    Attributes:
        find_work: A cached function from a title to its page name, or to None if no single work matches.
    """

    def __init__(self, data: str | Path, evaluating: bool = False) -> None:
        self.data, self._evaluating = Path(data), evaluating
        self._index = PageIndex(self.data)
        self._warning_counter = count(1)
        self.find_work = lru_cache(2**16)(self._resolve_title)
        self._load_page = lru_cache(128)(self._index.load_page)

    def retrieve(self, title: object, sentences: Sequence[str], entry_id: str = "") -> RetrievalResult | None:
        """Compute the evidence for a document.

        Args:
            title: The work's title. As a table's cell it may also be a number (1984.0), None or NaN.
            sentences: The document's sentences.
            entry_id: The document's id, if it has one.

        Returns:
            The evidence, or None if there are no sentences or `title` does not match exactly one work.
        """
        title = "" if title is None or title != title else str(title).removesuffix(".0")
        if not sentences or (work := self.find_work(title)) is None:
            return None
        page = self._load_page(work)
        excluded_ids = ({entry_id} - {""}) | (page.find_entries(sentences) if self._evaluating else set())
        return RetrievalResult(page, sentences, page.compute_evidence(sentences, excluded_ids), excluded_ids)

    def check_unambiguous(self, title: str) -> None:
        """Raise a `UserError` that lists the candidates if `title` matches several works."""
        if len(matches := match_title(title, self._index.find_candidates)) > 1:
            raise UserError(self._describe_failure(title, matches))

    def _resolve_title(self, title: str) -> str | None:
        """Return the page name that matches `title`, or None. Warn if there is no evidence."""
        matches = match_title(title, self._index.find_candidates)
        work = matches[0].work if len(matches) == 1 else None
        if not (self._evaluating or (work is not None and self._load_page(work).total_spoiler_count)):
            if (warning_count := next(self._warning_counter)) <= _MAX_WARNINGS:
                logger.warning(f"{self._describe_failure(title, matches)} The score is not adjusted.")
            elif warning_count == _MAX_WARNINGS + 1:
                logger.warning("Further warnings about works with unadjusted scores are suppressed.")
        return work

    def _describe_failure(self, title: str, matches: Sequence[WorkCandidate]) -> str:
        """Explain why `title`, with these `matches`, gives no evidence. Suggest titles if none matches."""
        if not title.strip():
            return "A text names no work: give --work, or a field `work` (or --work-column) in each row."
        if len(matches) > 1:
            return f"In {self.data}, {title!r} may be {' or '.join(map(str, matches))}. Give one of these."
        if matches:
            return f"The page of {matches[0].work} has no spoiler spans."
        titles = {candidate.casefold(): candidate for candidate in self._index.list_titles()}
        query = title.casefold()[:100].partition(" (")[0]
        keys = get_close_matches(query, titles, 3, 0.8) or [t for t in titles if t.startswith(f"{query}:")]
        hint = f" Did you mean {' or '.join(repr(titles[key]) for key in keys[:3])}?" if keys else ""
        return f"{self.data} has no work that matches {title[:100]!r}.{hint}"
