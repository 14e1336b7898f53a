"""The named cases in this directory's TOML files. All are model-written.

A case gives `text` (what follows "Trope:"), `item` (a complete list item) or `article`, in the shorthand of
tests/pages.py. `sentences` is the expected result, with each span between ⟦ and ⟧.
"""

import tomllib
from pathlib import Path

import pytest

from tests.pages import extract_entries, format_entry, format_list, parse_sentence

CASES = {
    f"{file.stem}/{name}": case
    for file in sorted(Path(__file__).parent.glob("*.toml"))
    for name, case in tomllib.loads(file.read_text(encoding="utf-8")).items()
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_edge_case(case):
    items = extract_entries(
        case.get("article") or format_list(case.get("item") or format_entry(case["text"]))
    )

    assert [s for item in items for s in item.sentences] == list(map(parse_sentence, case["sentences"]))
    for field in ("trope", "trope_id", "trope_is_spoiler"):
        if field in case:
            assert [getattr(item, field) for item in items] == [case[field]]
    for field in ("trope", "section"):
        if f"{field}s" in case:
            assert [getattr(item, field) for item in items] == case[f"{field}s"]


def test_brackets_denote_code_point_offsets():
    assert parse_sentence("𝒜 is ⟦Ann⟧, or ⟦Bo⟧.").spans == ((5, 8), (13, 15))
