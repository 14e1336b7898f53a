"""Work descriptions as additional training text. They summarize a plot, and are mostly negative examples."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_books import Span, Work, load_works
from tvtropes_books.sentences import split_sentences
from tvtropes_books.text.normalization import normalize_with_spans
from tvtropes_books.text.spans import slice_with_spans


def segment_description(work: Work) -> Iterator[tuple[str, tuple[Span, ...]]]:
    """Yield each normalized sentence of `work.description`, with its spoiler spans as sentence offsets."""
    text, spans = work.description or "", work.description_spans or ()
    for line in re.finditer(".+", text):
        for start, end in split_sentences(line[0]):
            yield normalize_with_spans(
                *slice_with_spans(text, spans, line.start() + start, line.start() + end)
            )


def add_descriptions(documents: DocumentStore, works_table: Path) -> DocumentStore:
    """Return `documents`, followed by one document per sentence of their works' descriptions."""
    genres = {document.work: document.genres for document in documents}
    descriptions = (
        Document([text], genres=genres[work.work], work=work.work, labels=[bool(spans)], spans=[spans])
        for work in load_works(works_table)
        if work.work in genres
        for text, spans in segment_description(work)
    )
    return DocumentStore(chain(documents, descriptions))
