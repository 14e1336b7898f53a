"""Sentence-level BLEU as the task's official evaluator computes it, without downloading NLTK data."""

import math
import string
from collections import Counter
from collections.abc import Iterable

from nltk import NLTKWordTokenizer, ngrams
from nltk.tokenize.punkt import PunktParameters, PunktSentenceTokenizer

MAX_ORDER = 4

# NLTK's English stop words, except the contractions, which its tokenizer always splits.
STOP_WORDS = frozenset(
    """
    a about above after again against ain all am an and any are aren as at be because been before being below
    between both but by can couldn d did didn do does doesn doing don down during each few for from further
    had hadn has hasn have haven having he her here hers herself him himself his how i if in into is isn it
    its itself just ll m ma me mightn more most mustn my myself needn no nor not now o of off on once only or
    other our ours ourselves out over own re s same shan she should shouldn so some such t than that the their
    theirs them themselves then there these they this those through to too under until up ve very was wasn we
    were weren what when where which while who whom why will with won wouldn y you your yours yourself
    yourselves
    """.split()
)

# A period is a separate token only at the end of a sentence, so the score depends on the abbreviations of
# NLTK's English Punkt model, and on the words that start a new sentence after an abbreviation.
_ABBREVIATIONS = """
    a.a a.c a.d a.g a.h a.m a.m.e a.s a.t adm ala ariz aug ave b.f b.v bros c c.i.t c.o.m.b c.v calif chg cie
    co col colo conn corp cos ct d d.c d.h d.w dec dr e e.f e.h e.l e.m f f.g f.j feb fla fri ft g g.d g.f g.k
    ga gen h h.c h.f h.m i.m.s ill inc j.b j.c j.j j.k j.p j.r jan jr k kan ky l l.a l.f l.p lt ltd m m.b.a
    m.d.c m.j maj messrs mg mich minn mr mrs ms n n.c n.d n.h n.j n.m n.v n.y nev nov oct ok okla ore p p.a.m
    p.m pa ph.d prof r r.a r.h r.i r.j r.k r.t rep reps s s.a s.a.y s.c s.g s.p.a s.s sen sep sept sr st sw t
    t.j tenn tues u.k u.n u.s u.s.a u.s.s.r v va vs vt w w.c w.r w.va w.w wash wed wis yr
"""
_SENTENCE_STARTERS = """
    according although among both but despite even he however i if in indeed instead it many meanwhile
    moreover most nevertheless nonetheless nor sales separately similarly since so some the there these they
    this though thus under when while yet
"""
_PUNKT = PunktParameters()
_PUNKT.abbrev_types, _PUNKT.sent_starters = set(_ABBREVIATIONS.split()), set(_SENTENCE_STARTERS.split())
_SENTENCE_TOKENIZER, _WORD_TOKENIZER = PunktSentenceTokenizer(_PUNKT), NLTKWordTokenizer()


def tokenize_for_bleu(segments: Iterable[str]) -> list[str]:
    """Join `segments`, and return their lower-cased tokens without stop words and punctuation.

    As in the official evaluator, stop words are removed before lower-casing, so "The" is kept.
    """
    sentences = _SENTENCE_TOKENIZER.tokenize(" ".join(segments).replace("\n", " ").strip())
    tokens = (token for sentence in sentences for token in _WORD_TOKENIZER.tokenize(sentence))
    return [token.lower() for token in tokens if token not in STOP_WORDS and token not in string.punctuation]


class NgramCounts:
    """The n-gram counts of a spoiler's `segments`, computed once for comparison with many other spoilers."""

    def __init__(self, segments: Iterable[str]) -> None:
        words = tokenize_for_bleu(segments)
        self.length = len(words)
        self.counts = [Counter(ngrams(words, order)) for order in range(1, min(MAX_ORDER, self.length) + 1)]

    def compute_bleu(self, reference: "NgramCounts") -> float:
        """Return unsmoothed BLEU against `reference`, with n-grams no longer than the shorter text."""
        if not (max_order := min(len(self.counts), len(reference.counts))):
            return 0.0
        product = 1.0
        for index in reversed(range(max_order)):  # the longest n-grams are the first to have no match
            product *= (self.counts[index] & reference.counts[index]).total() / (self.length - index)
            if not product:
                return 0.0
        return math.pow(product, 1 / max_order) * math.exp(min(0.0, 1 - reference.length / self.length))


def compute_bleu(prediction: Iterable[str], reference: Iterable[str]) -> float:
    """Return the BLEU, from 0 to 1, of the segments of `prediction` against those of `reference`."""
    return NgramCounts(prediction).compute_bleu(NgramCounts(reference))
