"""spaCy pipelines: the default splitter as a component, and any installed pipeline as a splitter."""

import warnings
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import spacy
from spacy.language import Language
from spacy.tokens import Doc

from tvtropes_books.errors import UserError
from tvtropes_books.sentences.rules import COMPONENT_NAME, split_sentences

# A dependency parser needs about 10 kB a character, so longer text is divided by the default rules first.
_MAX_DOC_LENGTH = 20_000


@Language.component(COMPONENT_NAME, assigns=["token.is_sent_start", "doc.sents"])
def set_sentence_starts(doc: Doc) -> Doc:
    """Set `Token.is_sent_start` from `split_sentences`. A parsed `doc` is left unchanged, with a warning."""
    if not len(doc):
        return doc
    if doc.has_annotation("DEP"):
        warnings.warn(
            f'{COMPONENT_NAME} has no effect after a parser. Add it with before="parser".', stacklevel=2
        )
        return doc
    sentence_starts = [start for start, _ in split_sentences(doc.text)[1:]]
    sentence_indices = np.searchsorted(sentence_starts, doc.to_array("IDX"), side="right")
    flags: Any = np.where(np.diff(sentence_indices, prepend=-1) > 0, 1, -1).astype(np.uint64)
    # Assigning `is_sent_start` token by token takes quadratic time.
    return doc.from_array(["SENT_START"], flags)


class PipelineSplitter:
    """A `Splitter` that takes its boundaries from a spaCy pipeline."""

    def __init__(self, nlp: Language) -> None:
        self._nlp = nlp
        self.name = f"{nlp.lang}_{nlp.meta['name']} {nlp.meta['version']}"

    def __call__(self, text: str, titles: Iterable[tuple[int, int]] = ()) -> list[tuple[int, int]]:
        if len(text) <= _MAX_DOC_LENGTH:
            return self._split_segment(text, 0, len(text))
        return [span for segment in split_sentences(text) for span in self._split_segment(text, *segment)]

    def _split_segment(self, text: str, start: int, end: int) -> list[tuple[int, int]]:
        if end - start > _MAX_DOC_LENGTH:
            return [(start, end)]
        spans = []
        for sentence in self._nlp(text[start:end]).sents:
            if tokens := [token for token in sentence if not token.is_space]:
                spans.append((start + tokens[0].idx, start + tokens[-1].idx + len(tokens[-1])))
        return spans


@cache
def load_pipeline_splitter(name: str) -> PipelineSplitter:
    """Load the spaCy pipeline `name`, an installed package or a directory, once per process.

    Raises:
        UserError: The pipeline cannot be loaded, or sets no sentence boundaries.
    """
    try:
        nlp = spacy.load(name, exclude=["ner", "lemmatizer"])
    except (OSError, ValueError, ImportError) as error:
        raise UserError(
            f"--spacy-model {name}: cannot load the pipeline. "
            f"Install it, as with `python -m spacy download en_core_web_sm`. spaCy reported: {error}"
        ) from error
    if not nlp("It ends. It begins.").has_annotation("SENT_START"):
        raise UserError(
            f"--spacy-model {name}: the pipeline sets no sentence boundaries. "
            "It needs a parser, senter or sentencizer component."
        )
    return PipelineSplitter(nlp)
