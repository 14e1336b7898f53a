"""The rule that chooses a table's text, label, work, spans and id columns."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from tvtropes_books.errors import UserError

_MEDIA = "book movie film show series anime manga game novel".split()
# The usual names for each role, in groups. A later group counts only if no column is in an earlier one.
USUAL_NAMES = {
    "text": [
        "text sentence review review_text review_body review_content my_review body content comment "
        "comment_text post message tweet selftext".split()
    ],
    "label": [
        "label labels spoiler spoilers is_spoiler has_spoiler has_spoilers contains_spoiler "
        "contains_spoilers spoiler_tag spoiler_label target class".split()
    ],
    "work": [
        ["work", "work_id"],
        [f"{medium}_id" for medium in (*_MEDIA, "imdb", "item", "product", "title")] + ["asin"],
        # A page may be a wiki page or a page number, so it does not take precedence over a name.
        [medium + suffix for medium in _MEDIA for suffix in ("", "_title", "_name")] + ["page"],
        ["title"],
    ],
    "spans": [["spans", "spoiler_spans"]],
    "id": [["id"], ["review_id"], ["comment_id"], ["post_id"], ["uuid"]],
    "trope": [["trope"]],
}
TEXT_NAMES = tuple(USUAL_NAMES["text"][0])
KNOWN_NAMES = ["author", *(name for groups in USUAL_NAMES.values() for group in groups for name in group)]


def match_columns(columns: Iterable[str], names: Collection[str]) -> list[str]:
    """Return the `columns` that equal one of `names`, ignoring letter case, spaces and punctuation."""
    keys = set(map(_normalize_name, names))
    return [column for column in columns if _normalize_name(column) in keys]


@lru_cache(maxsize=1024)  # JSON repeats its names in every row
def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def find_column(
    columns: Sequence[str], role: str, name: str | None = None, *, location: object, option: str = ""
) -> str:
    """Choose the column that has a role.

    Args:
        columns: The table's column names.
        role: A key of `USUAL_NAMES`.
        name: The name that the user gave. None selects by the usual names, and "" selects no column.
        location: The file or row, for error messages.
        option: The command-line option that sets `name`, for error messages.

    Returns:
        The name as the table spells it, or "" if the table has no such column.

    Raises:
        UserError: Several columns match, or none matches and either `name` was given or the role is text.
    """
    if name is None:
        matches = next(filter(None, (match_columns(columns, group) for group in USUAL_NAMES[role])), [])
    else:
        matches = [] if not name else [name] if name in columns else match_columns(columns, [name])
    if len(matches) > 1:
        cause = f"the {role} could be in {' or '.join(matches)}"
    elif not matches and (name or role == "text"):
        cause = f"has no column {name!r}" if name else "has no usual text column"
    else:
        return matches[0] if matches else ""
    raise build_column_error(location, cause, columns, option)


def build_column_error(location: object, cause: str, columns: Iterable[str], option: str = "") -> UserError:
    """Return an error that states `cause`, lists `columns` and suggests `option`, if there is one."""
    names = ", ".join(name[:40] for name in columns if name) or "none"
    return UserError(
        f"{location}: {cause}. Its columns are: {names}." + f" Name one with {option}." * bool(option)
    )
