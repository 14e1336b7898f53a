"""Prediction files: one row for each document, written by `predict` or by any other model."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import orjson

from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.readers.columns import is_missing, parse_cell, parse_label, parse_spans
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.evaluation.scoring import EvaluationSet
from tvtropes_baselines.prediction.results import Prediction
from tvtropes_books import UserError
from tvtropes_books.io.columns import TEXT_NAMES, USUAL_NAMES, match_columns
from tvtropes_books.io.tables import NumberedRows, Row, Table
from tvtropes_books.text.normalization import normalize_with_spans

THRESHOLD = 0.5
"""The threshold for a sentence that has no `is_spoiler`."""
_KEY_NAMES = ("sentences", "probability", "predicted_probability")
_FORMULA_ESCAPE = re.compile(r"^'(?=[^\w ])")  # `predict` puts it before a cell such as "=1" or "-a"


class StoredPrediction(NamedTuple):
    """A file's prediction for one sentence. `spans` is None if the file has none."""

    probability: float
    is_spoiler: bool
    spans: Sequence[tuple[int, int]] | None
    trained_on: bool


def write_predictions(
    path: Path, evaluation_set: EvaluationSet, predictions: Iterable[list[Prediction]]
) -> Iterator[list[Prediction]]:
    """Write each document's `predictions` with its labels to `path` as JSON Lines, and yield them."""
    is_unseen = iter(evaluation_set.unseen_mask)
    with path.open("wb") as file:
        for document, document_predictions in zip(evaluation_set.documents, predictions, strict=True):
            sentences = []
            for index, prediction in enumerate(document_predictions):
                sentence = {**prediction._asdict(), "label": document.labels[index]}
                del sentence["words"]
                sentence |= {"true_spans": document.spans[index]} if document.spans else {}
                sentences.append(sentence if next(is_unseen) else sentence | {"trained_on": True})
            row: Row = {"id": document.id} if document.id else {}
            row |= {"work": document.work, "trope": document.trope, "sentences": sentences}
            file.write(orjson.dumps(row, default=list, option=orjson.OPT_APPEND_NEWLINE))
            yield document_predictions


def count_predictions(path: Path) -> int:
    """Return the number of documents that the file at `path` has predictions for."""
    return sum(1 for _ in _read_rows(Table(path, _KEY_NAMES)))


def read_predictions(
    path: Path, documents: DocumentStore, name: str, has_generated_ids: bool = False
) -> list[list[StoredPrediction]]:
    """Read a prediction file, and align its rows with `documents`.

    Rows are matched by id. They are matched by order if neither side has ids, or if each row has the text
    that confirms its position.

    Args:
        path: A table in any format that `predict` writes.
        documents: The labelled documents.
        name: The name of their split, for error messages.
        has_generated_ids: Whether the ids of `documents` are absent from their file, as in published Books.

    Returns:
        For each document, the prediction for each sentence.

    Raises:
        UserError: A row is missing, surplus, misaligned or malformed.
    """
    table = Table(path, _KEY_NAMES)
    indices: dict[str, deque[int]] = defaultdict(deque)  # rows that share an id keep their order
    for index, document in enumerate(documents):
        indices[_normalize_id(document.id)].append(index)
    row_ids = [_get_row_id(row, indices) for _, row in _read_rows(table)]
    by_id = any(row_ids) and any(indices)
    is_order_trusted = not any(row_ids) and (has_generated_ids or not any(indices))
    predictions: dict[int, list[StoredPrediction]] = {}
    for index, (row_id, (number, row)) in enumerate(zip(row_ids, _read_rows(table), strict=True)):
        location = table.locate_row(number)
        try:
            if by_id:
                if row_id not in indices:
                    raise ValueError(f"{name} has no row with the id {row_id!r}")
                if not indices[row_id]:
                    raise ValueError(f"the id {row_id!r} is a duplicate")
                index = indices[row_id].popleft()
            elif index >= len(documents):
                raise ValueError(f"a row too many: {name} has {len(documents):,}")
            elif not is_order_trusted and not _get_row_text(row):
                with_ids, without_ids = (path, name) if any(row_ids) else (name, path)
                raise ValueError(
                    f"{with_ids} has ids and {without_ids} has none, so the rows cannot be matched. "
                    "Give both an id column, or give each prediction its text"
                )
            predictions[index] = _parse_row(location, row, documents[index], documents.by_review)
        except (TypeError, ValueError) as error:
            raise UserError(f"{location}: {error}.") from error
    if missing := [index for index in range(len(documents)) if index not in predictions]:
        raise UserError(
            f"{path}: lacks {len(missing):,} of the {len(documents):,} rows of {name}. "
            f"The first is {_describe_document(documents[missing[0]])}."
        )
    if len({item.spans is None for items in predictions.values() for item in items}) > 1:
        raise UserError(f"{path}: only some sentences have spans. Give [] where nothing is hidden.")
    return [predictions[index] for index in range(len(documents))]


def _read_rows(table: Table) -> NumberedRows:
    """Yield the rows, except those that `predict` wrote for an empty text, which a corpus excludes."""
    for number, cells in table.read_rows():
        row = {name.lower(): cell for name, cell in cells.items()}
        is_empty_table_row = row.get("predicted_probability") in (0, "0", "0.0") and not _get_row_text(row)
        if row.get("sentences") != [] and not is_empty_table_row:
            yield number, row


def _normalize_id(value: object) -> str:
    """Convert `value` to a string. pandas writes 1 as 1.0 in a column that has missing values."""
    return "" if is_missing(value) else _FORMULA_ESCAPE.sub("", str(value).strip().removesuffix(".0"))


def _get_row_id(row: Row, known_ids: dict[str, deque[int]]) -> str:
    """Return the value of the first id column that holds one of `known_ids`, else of the first."""
    ids = [_normalize_id(row[column]) for names in USUAL_NAMES["id"] for column in match_columns(row, names)]
    return next((row_id for row_id in ids if row_id in known_ids), ids[0] if ids else "")


def _get_row_text(row: Row) -> str:
    """Return the text that `row` was predicted for, or "" if it has none."""
    sentences = row.get("sentences")
    texts = (
        [item.get("text") for item in sentences if isinstance(item, dict)]
        if isinstance(sentences, list)
        else []
    )
    texts = list(filter(None, texts)) or [row[column] for column in match_columns(row, TEXT_NAMES)]
    text = " ".join(text for text in texts if isinstance(text, str))
    return _FORMULA_ESCAPE.sub("", text) if text.strip() else ""


def _describe_document(document: Document) -> str:
    return f"the row {document.id!r}" if document.id else f"the row {document.sentences[0][:40]!r}"


def _parse_row(location: str, row: Row, document: Document, by_review: bool) -> list[StoredPrediction]:
    """Return the prediction for each sentence of `document`, after checking that `row` is about it."""
    text = _get_row_text(row)
    sentences = row.get("sentences", [row] if "probability" in row else None)
    if is_table_row := "predicted_probability" in row:
        sentences = [
            {"probability": row["predicted_probability"], "is_spoiler": row.get("predicted_spoiler")}
        ]
        if document.spans and text:
            sentences[0] |= {"text": text, "spans": row.get("predicted_spans")}
    if not isinstance(sentences, list) or not all(isinstance(sentence, dict) for sentence in sentences):
        raise TypeError('a row needs "sentences", a list of objects that each have a "probability"')
    if text and not _has_most_words(text, document):
        raise ValueError(f"has the text {text[:60]!r} where the data has {document.sentences[0][:60]!r}")
    if row.get("marked_spans") not in (None, "", "[]", []) and any(document.labels):
        raise ValueError(
            "was predicted from text with its spoiler marks, which leak the labels. "
            "Evaluate the run itself, which removes them: evaluate RUN --data FILE"
        )
    if by_review or (len(document.sentences) == 1 and not document.spans):
        # One label covers the document, so it is scored by max pooling, however it was split.
        items = [_parse_sentence(location, sentence, None) for sentence in sentences]
        if len(items) != len(document.sentences):
            items = [max(items, key=lambda item: item.probability)] * len(document.sentences)
        return items
    if len(sentences) != len(document.sentences):
        counts = f"{_describe_document(document)} has {len(document.sentences)} labelled sentences"
        if is_table_row:
            raise ValueError(f"has one probability, where {counts}. Run predict with --format jsonl")
        raise ValueError(f"has {len(sentences)} sentences, where {counts}")
    return list(map(partial(_parse_sentence, location), sentences, document.sentences))


def _has_most_words(text: str, document: Document) -> bool:
    """Return whether `text`, which may still have marks and tags, has half of the document's words."""
    words = set(re.findall(r"\w+", " ".join(document.sentences).casefold()))
    return 2 * len(words.intersection(re.findall(r"\w+", text.casefold()))) >= len(words)


def _parse_sentence(location: str, sentence: Row, expected_text: str | None) -> StoredPrediction:
    """Validate one prediction. Its text and spans are read only if there is an `expected_text`."""
    probability, spans = sentence.get("probability"), None
    with suppress(ValueError):
        probability = float(probability) if isinstance(probability, str) else probability
    if not isinstance(probability, int | float) or not 0 <= probability <= 1:
        raise ValueError(f'a sentence needs a "probability" from 0 to 1, not {probability!r}')
    is_spoiler = parse_cell(location, sentence, "is_spoiler", parse_label)
    if expected_text is not None:
        text = str(sentence.get("text", expected_text))
        if sentence.get("spans") is not None:
            spans = parse_cell(location, sentence, "spans", partial(parse_spans, text_length=len(text)))
        if text != expected_text:  # it may have the whitespace of the corpus file
            text, normalized_spans = normalize_with_spans(text, spans or ())
            spans = spans and list(normalized_spans)
        if text != expected_text:
            raise ValueError(f"has the sentence {text[:60]!r} where the data has {expected_text[:60]!r}")
    is_spoiler = probability >= THRESHOLD if is_spoiler is None else is_spoiler
    return StoredPrediction(probability, is_spoiler, spans, sentence.get("trained_on") is True)
