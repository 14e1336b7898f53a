"""The rule that chooses a table's header row, and the delimiter that the header shows."""

import csv
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any

from tvtropes_books.io.columns import KNOWN_NAMES, match_columns
from tvtropes_books.io.text import MAX_LINE_CHARACTERS

SEARCH_ROW_COUNT = 20
_MAX_HEADER_CHARACTERS = 200_000


def find_header(rows: Sequence[Sequence[str]], key_names: Collection[str]) -> int:
    """Return the index of the header among the first `rows` of a table.

    The header is the first non-blank row, unless a caption precedes it. Rows are a caption only if a later
    row has one of `key_names` and is wider than all of them, and also has a second known name, follows a
    blank row, or follows only single cells that are not key names. So a row of several cells with a key
    name is never skipped.
    """
    widths = [max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0) for row in rows]
    indexes = [index for index, width in enumerate(widths) if width] or [0]
    key_indexes = [index for index in indexes if match_columns(rows[index], key_names)]
    for index in key_indexes:
        caption_width, follows_blank = max(widths[:index], default=0), index > 0 and not widths[index - 1]
        is_first_key = index == key_indexes[0]
        if widths[index] > max(caption_width, 1):
            has_second_name = len(match_columns(rows[index], [*key_names, *KNOWN_NAMES])) > 1
            if has_second_name or follows_blank or (is_first_key and caption_width <= 1):
                return index
        elif is_first_key and follows_blank and caption_width == 1 and index == indexes[1]:
            return index  # a single column below a one-row caption
    # If no header has a key name, skip a title, so that the error message lists the actual columns.
    first, second = (indexes * 2)[:2]
    return second if first not in key_indexes and widths[first] < 2 <= widths[second] else first


def split_record(lines: list[str], key_names: Collection[str], is_tsv: bool = False) -> tuple[list[str], str]:
    """Return the stripped cells of the record that starts `lines`, and their delimiter.

    The delimiter is the one that separates one of `key_names` from other cells, else the most frequent.
    """
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    splits = []
    for delimiter in "\t,;|" if is_tsv else ",;\t|":
        cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])
        splits.append(([cell.strip() for cell in cells] or [""], delimiter))
    keyed_splits = [split for split in splits if len(split[0]) > 1 and match_columns(split[0], key_names)]
    return max(keyed_splits or splits, key=lambda split: len(split[0]))


def find_delimited_header(
    lines: Iterable[str], key_names: Collection[str], is_tsv: bool = False
) -> tuple[int, list[str], dict[str, Any]]:
    """Return the header's index in `lines`, its cells, and the `csv.reader` arguments for the table."""
    lines = [line[:_MAX_HEADER_CHARACTERS] for line in islice(lines, SEARCH_ROW_COUNT)] or [""]
    rows = [split_record(lines[index:], key_names, is_tsv) for index in range(len(lines))]
    index = find_header([cells for cells, _ in rows], key_names)
    names, delimiter = rows[index]
    is_spaced = lines[index].count(f"{delimiter} ") >= len(names) - 1 > 0
    return index, names, {"delimiter": delimiter, "skipinitialspace": is_spaced}


def detect_delimited_format(lines: list[str], key_names: Collection[str]) -> str:
    """Return `csv` or `tsv` if the first `lines` of a file without such a suffix are a table, else `text`.

    The header needs one of `key_names` or `id`. Prose may have those words too, so a header with a space
    after each delimiter needs a second known name, and a line with a spoiler mark is never a header.
    """
    index, names, dialect = find_delimited_header(lines, key_names)
    if len(names) < 2:  # "Review" may be the title of a text, but "review" above other lines is a header
        is_table = index == 0 and len(lines) > 1 and names[0] in key_names
    elif "||" in lines[index] or not match_columns(names, [*key_names, "id"]):
        is_table = False
    elif len(match_columns(names, [*key_names, *KNOWN_NAMES])) > 1:
        is_table = index == 0 or not dialect["skipinitialspace"]
    else:
        is_table = not dialect["skipinitialspace"] and not any(n.endswith((".", "!", ":")) for n in names)
    return "text" if not is_table else "tsv" if dialect["delimiter"] == "\t" else "csv"
