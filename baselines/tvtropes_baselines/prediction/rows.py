"""Converting a row of `predict`'s input to a text to score."""

from dataclasses import replace
from typing import NamedTuple

from tvtropes_baselines.data.genres import validate_genre_votes
from tvtropes_baselines.data.readers.columns import SENTENCE_LIST_NAMES, is_missing, parse_cell, parse_text
from tvtropes_baselines.data.segmentation import Text
from tvtropes_baselines.prediction.input_marks import restore_marks
from tvtropes_books import UserError
from tvtropes_books.io.columns import TEXT_NAMES, find_column, match_columns
from tvtropes_books.io.tables import Row

_DEFAULT_FIELDS = ("text", *SENTENCE_LIST_NAMES, "review_text")
_TABLE_OUTPUT_FIELDS = ("predicted_spoiler", "predicted_probability", "predicted_spans")
_OUTPUT_FIELDS = ("hidden_text", "known_work", "marked_spans", *_TABLE_OUTPUT_FIELDS)


class InputRecord(NamedTuple):
    """A text to score, and the fields of its row that the output repeats. A plain line has none."""

    text: Text
    fields: Row


def parse_row(row: Row, field: str | None, reads_genres: bool, location: str) -> InputRecord:
    """Convert an input row to a record.

    Args:
        row: The row.
        field: The name of its text field. By default a documented or a usual name is looked for.
        reads_genres: Whether the model reads `genres`. Otherwise that field may hold anything.
        location: The file and the line, for error messages.

    Raises:
        UserError: The text field is missing or ambiguous, or a field has an invalid value.
    """
    values = {name.lower(): value for name, value in row.items()} | row
    field = _choose_text_field(row, field, location)
    text = Text(parse_cell(location, row, field, _parse_content))
    trope = parse_cell(location, values, "trope", parse_text)
    try:
        genres = validate_genre_votes(values.get("genres") or {}) if reads_genres else {}
        marks = restore_marks(values, field.lower(), text.full_text)
    except (TypeError, ValueError) as error:
        raise UserError(f"{location}: {error}.") from error
    return InputRecord(Text(text.content, trope, genres, marks), _drop_earlier_output(row, field))


def attach_work_title(record: InputRecord, work: str | None, column: str | None) -> Text:
    """Return the text of `record` with its id and its work: `work`, or else the row's `column`."""
    name = "" if work else column or next(iter(match_columns(record.fields, ["work"])), "")
    column = find_column(list(record.fields), "work", name, location="A row", option="--work-column")
    row_id = next((record.fields[name] for name in match_columns(record.fields, ["id"])), "")
    title = work or (record.fields[column] if column else "")
    return replace(record.text, work=title, id=row_id if isinstance(row_id, str) else "")


def _choose_text_field(row: Row, field: str | None, location: str) -> str:
    """Return the key of the text: `field`, else a documented default, else the one with a usual name."""
    if not field:
        names = [name for default in _DEFAULT_FIELDS for name in match_columns(row, [default])]
        if match_columns(row, TEXT_NAMES):  # beside a text, `sentences` may be a count
            names = [n for n in names if isinstance(row[n], list) or match_columns([n], TEXT_NAMES)]
        if names:
            return next((name for name in names if not is_missing(row[name])), names[0])
    return find_column(list(row), "text", field or None, location=location, option="--field")


def _parse_content(cell: object) -> str | list[str]:
    """Convert `cell` to a text, or to a list of sentences."""
    if isinstance(cell, list):
        return [parse_text(_get_sentence_text(sentence)) for sentence in cell]
    return parse_text(cell)


def _get_sentence_text(sentence: object) -> str:
    """Return the text of a string, a dataset sentence, or a `[label, text, ...]` of Books or Goodreads."""
    match sentence:
        case str(text) | {"text": str(text)} | [int(), str(text), *_]:
            return text
    raise ValueError("has an item that is neither a string nor an object with a 'text'")


def _drop_earlier_output(row: Row, text_field: str) -> Row:
    """Remove what an earlier `predict` added to `row`: its hidden text might show what this one hides."""
    if "predicted_spans" not in row and not ("has_spoiler" in row and "sentences" in row):
        return row
    row = {name: value for name, value in row.items() if name not in _OUTPUT_FIELDS or name == text_field}
    sentences = row.get("sentences")
    if isinstance(sentences, list) and any(isinstance(s, dict) and "probability" in s for s in sentences):
        row.pop("has_spoiler", None)
        row["sentences"] = [item.get("text") if isinstance(item, dict) else item for item in sentences]
    return row
