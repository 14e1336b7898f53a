"""The results that Wróblewska, Rzepiński and Sysko-Romańczuk (2021) report, and the test sets they apply to.

A result is displayed only for its own test set, because scores on other pages or splits are not comparable.
"""

from typing import Any

import numpy as np

from tvtropes_baselines.data.corpus import ALL_SPLIT, Corpus
from tvtropes_baselines.data.decontamination import compute_fingerprints

# Tables 5, 7 and 12, by corpus and by whether the model is a HAN.
TEST_SCORES: dict[tuple[str, bool], dict[str, Any]] = {
    ("movies", False): {"system": "ELECTRA", "roc_auc": 0.8120, "accuracy": 0.7406},
    ("movies", True): {"system": "HAN", "roc_auc": 0.7663, "accuracy": 0.7034},
    ("books", False): {"system": "ELECTRA", "roc_auc": 0.8471, "pr_auc": 0.5706},
    ("books", True): {"system": "HAN", "roc_auc": 0.7932, "pr_auc": 0.4628},
    ("goodreads", False): {"system": "ELECTRA", "roc_auc": 0.8821},
    ("goodreads", True): {"system": "HAN of Wan et al.", "roc_auc": 0.901},
}
# Table 13 with the variants of Tables 4 to 12: ROC AUC by experiment and variant.
EXPERIMENTS = {
    "I": {"BERT": 0.7985, "ALBERT": 0.8285, "ELECTRA": 0.8042},
    "II": {"HAN": 0.7663, "ELECTRA": 0.8120},
    "III": {"SSC": 0.8463, "SeqSC": 0.8429},
    # Table 13 gives the second score to SSC, the winner of III; Table 7 labels it SeqSC.
    "IV": {"HAN": 0.7932, "SSC": 0.8471},
    "V": {"sequence head": 0.8215, "pooled head": 0.8216},
    "VI": {"BERT": 0.8215, "cased BERT": 0.8206, "ALBERT": 0.8242, "ELECTRA": 0.8261},
    "VII": {"focal loss": 0.8260, "weighted BCE": 0.8261},
    "VIII": {"genre vector": 0.8268, "appended genres": 0.8311},
    "IX": {"3 sentences": 0.8424, "5 sentences": 0.8437, "7 sentences": 0.8363},
    "X": {"5 sentences, appended genres": 0.8452},
    "XI": {"the same, on the full corpus": 0.8821},
}
# Figures 7 and 8, on Books.
ERASURE = {"lower_without_span": 0.81, "higher_with_span_alone": 0.61, "mostly_kept_with_span_alone": 0.78}
# Table 15, on Books: by the sign of the change and the number of sentences.
ENTITIES = {
    ("positive", 1000): {"contains_entity": 0.653, "is_entity": 0.463},
    ("negative", 1000): {"contains_entity": 0.629, "is_entity": 0.152},
    ("positive", 100): {"contains_entity": 0.69, "is_entity": 0.53},
    ("negative", 100): {"contains_entity": 0.65, "is_entity": 0.28},
}
# Table 14, on Goodreads: by layer, counted back from the last, and class.
ATTENTION = {
    (0, "both"): {"uniform": 0.2709, "real": 0.2095},
    (0, "non-spoiler"): {"uniform": 0.2720, "real": 0.2114},
    (0, "spoiler"): {"uniform": 0.2659, "real": 0.2000},
    (1, "both"): {"uniform": 0.2709, "real": 0.1838},
    (1, "non-spoiler"): {"uniform": 0.2720, "real": 0.1871},
    (1, "spoiler"): {"uniform": 0.2659, "real": 0.1679},
}

# The Movies test set is identified by its sentence count and fingerprint sum. The others are identified by
# their file format and by their size, a tenth of the rounded totals in Table 1.
MOVIES_TEST = (1477, 0x9EC1151928C84A84)
TEST_SENTENCES = {"books": 67_000, "goodreads": 1_700_000}


def identify_test_set(corpus: Corpus, split: str = "test") -> str | None:
    """Return `movies`, `books` or `goodreads` if `split` of `corpus` is that test set of the paper."""
    if split not in ("test", ALL_SPLIT) or not {split, ALL_SPLIT} & corpus.files.keys():
        return None
    documents = corpus.load_split(split)
    size = int(documents.sentence_counts.sum())
    if size == MOVIES_TEST[0] and int(np.unique(compute_fingerprints(documents)).sum()) == MOVIES_TEST[1]:
        return "movies"
    expected = TEST_SENTENCES.get(corpus.name, 0)
    return corpus.name if split == "test" and abs(size - expected) < 0.05 * expected else None
