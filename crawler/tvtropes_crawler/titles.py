"""Reading `--titles`: page names, URLs or plain titles, as lines or as a table's column."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from tvtropes_books import UserError
from tvtropes_books.io.columns import build_column_error, match_columns
from tvtropes_books.io.headers import split_record
from tvtropes_books.io.tables import Table
from tvtropes_books.wiki import names as wiki_names

_PREFIXES = ("", "book", "novel", "work", "page", "wiki", "tvtropes")
# Column names by their noun. An earlier noun identifies a page more exactly.
_COLUMN_NAMES = {
    noun: [prefix + noun + plural for prefix in _PREFIXES for plural in ("", "s")]
    for noun in ("url", "link", "page", "work", "title", "book", "name")
}
_KEY_NAMES = [name for names in _COLUMN_NAMES.values() for name in names]
_UNAMBIGUOUS_NAMES = _COLUMN_NAMES["title"] + _COLUMN_NAMES["url"]  # "Work" is also a novel

# A blank row, a horizontal rule, a comment or Excel's "sep=;". "#1" numbers a title.
_IGNORED_LINE = re.compile(r'[\s"\t;,|:=*_`-]*$|\s*"?(?:#(?!\d)|sep=)')
_BULLET = re.compile(r"^(?:[-*+•–—·]\s+|•|\(?\d{1,4}[.)]\s+|#\d+[.):]?\s+|\[[ xX]\]\s*)+(?=\S)")
_NUMBER = re.compile(r"(\d+)[\s.):–—-]+(?=\S)")
# A comma in a title is followed by a space or by three digits. A delimiter is not.
_DELIMITER = re.compile(r"\t|\||[,;](?!\s|\d{3}\b)")
_URL = re.compile(r"(?<![^\s(<\[])[^\s(<\[]*(?:://|pmwiki\.php|\bwww\.)[^\s)>\]]*", re.I)
# What catalogues append to a title: "Dune (Dune, #1)", "Emma (Penguin Classics)". A year is part of a name.
_SERIES_OR_EDITION = re.compile(r"(?<=\S)\s+[(\[](?!\d{4}[)\]])[^()\[\]]*[)\]]$")
_TOTAL = re.compile(r"(?:grand )?totals?:?", re.I)
_MAX_TITLE_CHARACTERS = 10_000


def read_titles(path: Path, namespace: str) -> list[str]:
    """Return the page names that a file lists, in its order and without duplicates.

    Args:
        path: A file with one work on each line, or a table with a column such as `title` or `url`.
        namespace: The namespace of the works that are given by title.

    Raises:
        UserError: The file lists no work, has an entry that is no page, or is ambiguous.
    """
    table = Table(path, [*_KEY_NAMES, "text"], pad_short_rows=True)
    is_delimited = table.format in ("csv", "tsv")
    has_header = is_delimited and len(table.columns) > 1 and match_columns(table.columns, _KEY_NAMES)
    is_table = has_header if is_delimited else table.format != "text"
    page_names: dict[str, str] = {}
    for number, cell in (_read_table_cells if is_table else _read_list_cells)(table, namespace):
        if "\n" in cell or len(cell) > _MAX_TITLE_CHARACTERS:
            raise UserError(f"{table.locate_row(number)}: a title is too long, or spans several lines.")
        if not (name := _parse_explicit_name(cell, namespace) or _convert_title(cell, namespace)):
            raise UserError(
                f"{table.locate_row(number)}: {cell[:80]!r} names no page. Give a page's URL, its name "
                f"({namespace}/TheTimeMachine) or its title in Latin letters (The Time Machine)."
            )
        page_names.setdefault(name.lower(), name)
    if not page_names:
        raise UserError(f"{path}: names no works. Give one title, page name or URL on each line.")
    return list(page_names.values())


def _read_table_cells(table: Table, namespace: str) -> Iterator[tuple[int, str]]:
    """Yield, with its line number, the cell of each row that identifies a page most exactly."""
    rows = []
    for number, row in table.read_rows():
        cells = {name: str(cell).strip() for name, cell in row.items() if cell is not None and cell == cell}
        if not _IGNORED_LINE.match(",".join(cells.values())) and list(cells) != list(cells.values()):
            rows.append((number, cells))
    if rows and _TOTAL.fullmatch(next(filter(None, rows[-1][1].values()))):
        rows.pop()
    columns: dict[str, str] = {}
    for noun, names in _COLUMN_NAMES.items():
        for column in match_columns(table.columns, names):
            values = [row[column] for _, row in rows if row.get(column)]
            is_count = noun != "title" and 2 * sum(value[0].isdigit() for value in values) > len(values)
            columns |= {} if is_count else {column: noun}
        if {"title", "book"} & set(columns.values()):
            break  # beside a title, "Name" is a person's
    if not columns and table.columns not in ([], ["text"]):  # a JSON array of strings has that column
        raise build_column_error(table.path, "no column 'title' or 'url' names the works", table.columns)
    *exact_columns, last_column = columns or ["text"]
    for number, row in rows:
        # "Link" may hold the URL of a shop, and "Page" a remark.
        exact_cells = (
            cell
            for column in exact_columns
            if _parse_explicit_name(cell := row.get(column, ""), namespace)
            or (columns[column] not in ("url", "link") and re.fullmatch(r"[A-Z][^/]*", cell))
        )
        if cell := next(exact_cells, row.get(last_column, "")):
            yield number, cell
        elif any(map(str.isalpha, "".join(row.values()))):
            raise UserError(f"{table.locate_row(number)}: {last_column!r} is empty. Fill or delete the row.")


def _read_list_cells(table: Table, namespace: str) -> Iterator[tuple[int, str]]:
    """Yield the work on each line of a single-column file, without its bullet or list number."""
    is_csv = table.format == "csv"
    header_line = table.header[0] if is_csv and match_columns(table.columns, _UNAMBIGUOUS_NAMES) else 0
    lines = [(number, line.strip()) for number, line in table.source.read_lines() if number >= header_line]
    lines = [(number, line) for number, line in lines if not _IGNORED_LINE.match(line)]
    has_header = bool(lines and match_columns([lines[0][1]], _KEY_NAMES))
    del lines[:has_header]
    # Bare numbers are list numbers only if they count from 1. Otherwise they are part of the titles.
    numbers = [(match := _NUMBER.match(line)) and match[1].lstrip("0") for _, line in lines]
    prefix = _NUMBER if len(lines) > 1 and numbers == [str(n + 1) for n in range(len(lines))] else _BULLET
    for number, line in lines:
        location, line = table.locate_row(number), prefix.sub("", line, count=1)
        cells = list(filter(None, split_record([line], ())[0]))
        explicit_cells = [cell for cell in cells if _parse_explicit_name(cell, namespace)]
        if line.startswith("{\\rtf"):
            raise UserError(f"{location}: this is rich text (RTF). Save it as plain text.")
        if match_columns([line], _UNAMBIGUOUS_NAMES):
            raise UserError(f"{location}: {line!r} may be a header or a work. Put a header on line 1.")
        if len(cells) == 1 or len(explicit_cells) == 1:
            yield number, (explicit_cells or cells)[0]
        elif explicit_cells or (is_csv and not has_header) or _DELIMITER.search(line):
            raise UserError(f"{location}: several columns, and no header 'title' or 'url' to name the works.")
        else:
            yield number, line  # a title that contains a comma


def _parse_explicit_name(cell: str, namespace: str) -> str | None:
    """Return the page that `cell` gives by URL or by name. "Either/Or" and "N/A" are not page names."""
    if url := _URL.search(cell):
        return wiki_names.parse_page_name(url[0])
    name = ("/" in cell and wiki_names.parse_page_name(cell)) or ""
    is_known = wiki_names.is_work(name) or wiki_names.is_reserved(name) or wiki_names.is_trope_subpage(name)
    return name if is_known or wiki_names.get_namespace(name).lower() == namespace.lower() else None


def _convert_title(cell: str, namespace: str) -> str | None:
    """Convert a title to a page name as the wiki does: words joined, accents and punctuation dropped."""
    title = _SERIES_OR_EDITION.sub("", re.sub(f"(?i)^{namespace}/", "", html.unescape(cell)))
    name = "".join(word[0].upper() + word[1:] for word in wiki_names.split_title_words(title))
    return f"{namespace}/{name}" if name and name.isascii() and not _URL.search(cell) else None
