"""The reasons for which a build skips a file, a page or a list item.

The values are keys in report.json, so they must not change.
"""

from tvtropes_books.wiki.pages import EMPTY, NESTED_TOO_DEEPLY, OVERSIZED, TRUNCATED, UNREADABLE

# Files.
NOT_A_DUMP = 'JSON Lines without a row like [url, html] or {"ns", "id", "article"}'
UNUSED_NAMESPACE = "a dump's namespace without trope lists"

# Captures.
DAMAGED = "damaged part of an archive"
BAD_ROW = "bad row"
UTF_16_DUMP = "is encoded in UTF-16, but a dump must be UTF-8"
ERROR_RESPONSE = "error reply"
CHALLENGE = "challenge page"
NO_ARTICLE = "no article"
NO_NAME = "does not say which page it is"
MISSING = "missing page"
REDIRECT = "redirect"
TOO_NEW = "captured after the --as-of date"

# Pages that belong to no selected work.
OTHER_NAMESPACE = "other namespace"
NOT_A_WORK = "not a work's trope list"
NOT_A_CHILD = "not a part of a work in this build"
ORPHANED_CHARACTER_SHEET = "character sheet without its work"
UNLINKED = "no longer a part of its work"
DUPLICATE = "has the same trope list as a page of another name"

# Superseded revisions.
OLDER_COPY = "another copy of the page is as new or newer"
EMPTIED = "the work lost all its entries to a newer copy"
RENAMED = "now a redirect to another page"
REMOVED = "since deleted, or merged into a page that is not in this build"
MAYBE_NEWER = "is undated, and may be newer than the different, dated copy that was kept"

# Pages without entries.
ONLY_SUBPAGES = "its tropes are on subpages"
NO_TROPES = "lists no tropes with text"
UNRECOGNISED = "has list items, but none is a recognised entry"

# List items.
NOT_AN_ENTRY = "does not open with a trope link"
NO_TEXT = "trope name without text"
CONTINUATION = "appended to the preceding entry"

# A page skipped for one of these reasons is reported as a warning. The others occur in every crawl.
WARNINGS = frozenset(
    {EMPTY, TRUNCATED, OVERSIZED, NESTED_TOO_DEEPLY, UNREADABLE, DAMAGED, BAD_ROW, UTF_16_DUMP}
    | {CHALLENGE, NO_ARTICLE, NO_NAME, UNRECOGNISED, EMPTIED, REMOVED, MAYBE_NEWER}
)
