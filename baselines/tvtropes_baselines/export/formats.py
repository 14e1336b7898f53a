"""Writers of a split: BIO tags in Parquet for `datasets`, or a DocBin for spaCy's span categorizer."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from more_itertools import chunked

from tvtropes_baselines.data.document import Document
from tvtropes_books import Span

TAGS = ["O", "B-SPOILER", "I-SPOILER"]
_OUTSIDE, _BEGIN, _INSIDE = range(len(TAGS))
_ROW_GROUP_SIZE = 5000

BioRows = list[dict[str, Any]]
"""One document, as a row of the BIO export for each sentence."""


@dataclass
class ExportCounts:
    """The size of an exported split. A span is misaligned if it starts or ends inside a token."""

    document_count: int = 0
    sentence_count: int = 0
    span_count: int = 0
    misaligned_count: int = 0

    def __str__(self) -> str:
        return (
            f"{self.document_count:,} documents, {self.sentence_count:,} sentences, "
            f"{self.span_count:,} spans, {self.misaligned_count:,} of them misaligned"
        )


def tokenize_documents(documents: Iterable[Document], counts: ExportCounts) -> Iterator[BioRows]:
    """Tokenize `documents` with spaCy's English tokenizer, tag the tokens, and add the totals to `counts`.

    Tokenization ignores the spans, because splitting a token at a span boundary would leak the label.
    Misaligned spans are expanded instead, and spans with a token in common are merged.
    """
    import spacy

    tokenizer = spacy.blank("en").tokenizer
    for document in documents:
        metadata, rows = {"id": document.id, "work": document.work, "trope": document.trope}, []
        for index, (text, spans) in enumerate(zip(document.sentences, document.spans, strict=True)):
            offsets = [Span(token.idx, token.idx + len(token)) for token in tokenizer(text)]
            tags = [_OUTSIDE] * len(offsets)
            for start, end in spans:
                first = bisect_right(offsets, start, key=lambda token: token.end)
                last = bisect_left(offsets, end, key=lambda token: token.start) - 1
                tags[first : last + 1] = [tags[first] or _BEGIN] + [_INSIDE] * (last - first)
                counts.span_count += 1
                counts.misaligned_count += (offsets[first].start, offsets[last].end) != (start, end)
            columns = {"tokens": [text[start:end] for start, end in offsets], "offsets": offsets}
            rows.append({**metadata, "sentence": index, "text": text, **columns, "ner_tags": tags})
        counts.document_count += 1
        counts.sentence_count += len(rows)
        yield rows


def write_bio(path: Path, documents: Iterable[BioRows]) -> None:
    """Write `documents` to the Parquet file `path`, with a row for each sentence."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # `datasets` takes the tag names from this metadata. All its versions accept the type name "Sequence".
    features = {"ner_tags": {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": TAGS}}}
    columns = {
        **dict.fromkeys(("id", "work", "trope"), pa.string()),
        "sentence": pa.int32(),
        "text": pa.string(),
        "tokens": pa.list_(pa.string()),
        "offsets": pa.list_(pa.list_(pa.int32())),
        "ner_tags": pa.list_(pa.int64()),
    }
    schema = pa.schema(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    with pq.ParquetWriter(path, schema) as writer:
        for rows in chunked(chain.from_iterable(documents), _ROW_GROUP_SIZE):
            writer.write_table(pa.Table.from_pylist(rows, schema))


def write_docbin(path: Path, documents: Iterable[BioRows]) -> None:
    """Write `documents` to the DocBin file `path`, each as a `Doc` with its spoilers in `spans["sc"]`."""
    from spacy.tokens import Doc, DocBin
    from spacy.vocab import Vocab

    vocab, doc_bin = Vocab(), DocBin(attrs=["ORTH", "SENT_START"], store_user_data=True)
    for rows in documents:
        words = [token for row in rows for token in row["tokens"]]
        spaces = [row["text"][end : end + 1] in (" ", "") for row in rows for _, end in row["offsets"]]
        sentence_starts = [start == 0 for row in rows for start, _ in row["offsets"]]
        tags = [TAGS[tag] for row in rows for tag in row["ner_tags"]]
        metadata = {key: rows[0][key] for key in ("id", "work", "trope")}
        spaces[-1] = False
        doc = Doc(vocab, words, spaces, user_data=metadata, sent_starts=sentence_starts, ents=tags)
        doc.spans["sc"] = list(doc.ents)  # the default key of the span categorizer
        doc_bin.add(doc)
    doc_bin.to_disk(path)


FORMATS = {"bio": (".parquet", write_bio), "spacy": (".spacy", write_docbin)}
"""The file suffix and the writer of each format."""
