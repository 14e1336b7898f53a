"""spaCy's English tokenizer and stop words, imported on first use because the import takes a second."""

import re
import sys
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

# Abbreviations that spaCy lacks. Each may also end a sentence.
_EXTRA_ABBREVIATIONS = "Ave. Blvd. Dept. Esq. Jr. Rd. Sr. Vol. al. etc. ft. lbs. oz.".split()
# spaCy lists these as months and US states. In fiction they are usually names and ordinary words.
_EXCLUDED_ABBREVIATIONS = (
    "Ala. Ark. Del. Id. Ida. Ill. Jan. Kan. La. Mar. Mass. Miss. Mo. Ore. Pa. Wash.".split()
)
_EXTRA_STOP_WORDS = "anybody despite eventually everybody finally later seven somebody unfortunately".split()
# These stop words are also names, or the first word of a title or place.
_EXCLUDED_STOP_WORDS = "back bottom ca call du front full may name part re show side top will".split()
_DOTTED_INITIALS = re.compile(r"(?:[A-Za-z]\.)*[A-Za-z]")
# No abbreviation has four lower-case letters, or seven in any case. Such words need no tokenizer.
_ORDINARY_WORD = re.compile(r"[a-z]{4,}|[A-Za-z]{7,}|")

_may_import_torch = True


def skip_torch_import() -> None:
    """Keep spaCy from importing torch, which would triple its import time and memory use.

    Pipelines that need torch then fail to load in this process, so call this only in a process that
    runs no user code, such as a worker or a command.
    """
    global _may_import_torch
    _may_import_torch = False


def is_abbreviation(word: str) -> bool:
    """Return whether spaCy's tokenizer keeps a period attached to `word`, or `word` consists of initials."""
    return not _ORDINARY_WORD.fullmatch(word) and _is_period_attached(word)


def is_stop_word(word: str) -> bool:
    """Return whether `word`, in any letter case, is one of spaCy's English stop words."""
    return word.lower() in _load_stop_words()


@lru_cache(maxsize=1 << 15)
def _is_period_attached(word: str) -> bool:
    return bool(_DOTTED_INITIALS.fullmatch(word)) or len(_load_tokenizer()(f"{word}.")[-1]) > 1


@cache
def _import_english_defaults() -> Any:
    is_torch_blocked = not _may_import_torch and "torch" not in sys.modules
    if is_torch_blocked:
        sys.modules["torch"] = None  # type: ignore[assignment]  # makes `import torch` raise ImportError
    try:
        return import_module("spacy.lang.en").English.Defaults
    finally:
        if is_torch_blocked:
            del sys.modules["torch"]


@cache
def _load_stop_words() -> frozenset[str]:
    return frozenset({*_import_english_defaults().stop_words, *_EXTRA_STOP_WORDS} - {*_EXCLUDED_STOP_WORDS})


@cache
def _load_tokenizer() -> Any:
    """Build spaCy's English tokenizer with only the exceptions and suffix rules that involve a period."""
    defaults = _import_english_defaults()
    from spacy.symbols import ORTH
    from spacy.tokenizer import Tokenizer
    from spacy.util import compile_suffix_regex
    from spacy.vocab import Vocab

    exceptions = {word for word in defaults.tokenizer_exceptions if word.endswith(".") and word[0].isalpha()}
    abbreviations = {*exceptions, *_EXTRA_ABBREVIATIONS} - {*_EXCLUDED_ABBREVIATIONS}
    suffixes = compile_suffix_regex([suffix for suffix in defaults.suffixes if suffix.endswith(r"\.")])
    return Tokenizer(Vocab(), {word: [{ORTH: word}] for word in abbreviations}, suffix_search=suffixes.search)
