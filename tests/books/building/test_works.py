"""Assignment of pages to works, and of works with unreliable labels to the unlabelled split."""

import pytest

from tests.pages import create_page, format_entry, format_list
from tvtropes_books import load_works

UNTAGGED_LIST = format_list(format_entry("Ann."))


def get_works_by_page(report):
    return {entry.page.split("php/")[1]: entry.work for entry in report["all"]}


def test_subpages_inherit_work_title_and_split(build_dataset):
    subpage_names = ["Island/TropesAToM", "TropesNToZ/TreasureIsland", "TreasureIsland/Maps"]
    files = {f"{number}.html": create_page(name) for number, name in enumerate(subpage_names)}
    files["work.html"] = create_page(
        "Literature/TreasureIsland",
        format_list(*(f"{{{name}}}" for name in subpage_names)),
        heading="Treasure Island",
    )
    report = build_dataset(files)

    assert get_works_by_page(report) == dict.fromkeys(subpage_names, "Literature/TreasureIsland")
    assert [entry.title for entry in report["entries"]["test"]] == ["Treasure Island"] * 3
    assert report["pages"]["skipped"] == {"its tropes are on subpages": 1}


def test_backlink_selects_the_work_of_a_subpage_that_two_works_link_to(build_dataset):
    index = format_list("{Emma/TropesAToM}")
    subpage = create_page("Emma/TropesAToM", "<h2>{Literature/Emma} has these:</h2>" + UNTAGGED_LIST)
    report = build_dataset(
        {
            "a.html": create_page("Film/Emma", index),
            "b.html": create_page("Literature/Emma", index),
            "c.html": subpage,
        }
    )
    assert get_works_by_page(report) == {"Emma/TropesAToM": "Literature/Emma"}


def test_subpages_without_a_main_page_get_one_work(build_dataset):
    linked = create_page("Emma/TropesAToM", "<h2>{Literature/Emma1815} has these:</h2>" + UNTAGGED_LIST)
    report = build_dataset(
        {"a.html": linked, "b.html": create_page("Kim/TropesAToM"), "c.html": create_page("Kim/TropesNToZ")}
    )
    assert get_works_by_page(report) == {
        "Emma/TropesAToM": "Literature/Emma1815",
        "Kim/TropesAToM": "Tropes/Kim",
        "Kim/TropesNToZ": "Tropes/Kim",
    }


def test_character_sheets_give_the_characters_name(build_dataset):
    format_section = '<div class="folderlabel">{}</div><div class="folder">{}</div>'.format
    sheet = format_section("Mr. Elton", "<h2>Tropes in volume one</h2>" + UNTAGGED_LIST) + format_section(
        "Others", f"<h2>Miss Bates</h2>{UNTAGGED_LIST}<h2>Perry</h2>{UNTAGGED_LIST}"
    )
    report = build_dataset(
        {
            "a.html": create_page(tabs=["Characters/Emma", "YMMV/Emma"]),
            "b.html": create_page("Characters/Emma", format_list("{Characters/EmmaVillagers}")),
            "c.html": create_page("Characters/EmmaVillagers", sheet),
            "d.html": create_page("Characters/Stranger"),
        }
    )
    assert [entry.character for entry in report["entries"]["train"]] == [
        "",
        "Mr. Elton",
        "Miss Bates",
        "Perry",
    ]
    assert {entry.work for entry in report["all"]} == {"Literature/Emma"}
    assert report["skipped_pages"]["character sheet without its work"] == ["pages/d.html"]


def test_namespace_filters_works_and_their_subpages(build_dataset):
    files = {
        "a.html": create_page(),
        "b.html": create_page("Film/Kim", format_list("{Kim/TropesAToM}")),
        "c.html": create_page("Kim/TropesAToM"),
    }
    assert len(build_dataset(files)["all"]) == 2
    assert get_works_by_page(build_dataset({}, namespaces=["literature"])) == {
        "Literature/Emma": "Literature/Emma"
    }
    assert get_works_by_page(build_dataset({}, namespaces=["Film"])) == {"Kim/TropesAToM": "Film/Kim"}


def test_ids_are_unique_and_stable_across_edits(build_dataset):
    before = build_dataset(
        {"a.html": create_page(body=format_list(format_entry("One."), format_entry("Two.")))}
    )["all"]
    after = build_dataset(
        {
            "a.html": create_page(
                body=format_list(
                    format_entry("New.", "BookEnds"), format_entry("One, edited."), format_entry("Two.")
                )
            )
        }
    )["all"]

    assert len({entry.id for entry in after}) == 3
    assert [entry.id for entry in after[1:]] == [entry.id for entry in before]


WARNINGS = [
    "All spoilers below are <b>unmarked</b>.",
    "Beware: UNMARKED SPOILERS!",
    "Spoilers on this page will not be marked.",
    "Spoilers aren't tagged here.",
    "No spoilers are hidden on this page.",
    "This page does not use spoiler tags.",
    "There are no spoiler tags below.",
    "We only white out spoilers for the final book.",
    "Only spoilers from the sequel are hidden.",
    "Spoilers are only tagged for book nine.",
    "The book is old, so spoilers are off.",
    "The {Administrivia/SpoilersOff|usual rule for old books} applies.",
]


@pytest.mark.parametrize("warning", [*WARNINGS, "Spoilers ahead!"])
def test_a_work_that_warns_and_has_no_span_is_unlabelled(build_dataset, warning):
    entries = build_dataset(
        {"a.html": create_page(body=f"<p>{warning}</p>{UNTAGGED_LIST}")}, split_by="entry"
    )["entries"]
    assert {split: len(split_entries) for split, split_entries in entries.items() if split_entries} == {
        "unlabelled": 1
    }


@pytest.mark.parametrize(
    "prose", ["A spoiled heir finds an unmarked grave.", "Spoilers are marked below.", "A film."]
)
def test_other_prose_is_not_a_warning(build_dataset, prose):
    body = f"<p>{prose}</p>" + format_list(format_entry("The trailer has unmarked spoilers."))
    [kept] = build_dataset({"a.html": create_page(body=body)})["entries"]["train"]
    assert not kept.spoiler_warning


@pytest.mark.parametrize(
    ("notice", "spoiler_entry_count", "expected_split", "expected_policy"),
    [
        ("All spoilers here are unmarked.", 1, "unlabelled", "unmarked"),
        ("Each spoiler on this page is left untagged.", 2, "unlabelled", "unmarked"),
        ("All spoilers for this book and the previous one are unmarked.", 1, "unlabelled", "unmarked"),
        ("All spoilers here are unmarked.", 8, "train", "partly marked"),
        ("All spoilers for the previous books are unmarked.", 1, "train", "partly marked"),
        ("Spoilers for {Literature/Persuasion} are unmarked.", 0, "train", "partly marked"),
        (
            "{Administrivia/SpoilersOff|Spoilers for earlier volumes are unmarked}.",
            1,
            "train",
            "partly marked",
        ),
        ("Not all spoilers have been tagged.", 1, "train", "partly marked"),
        ("Spoiler tagging is inconsistent.", 1, "train", "partly marked"),
        ("Some spoilers are unmarked.", 1, "train", "partly marked"),
        ("Some spoilers are unmarked.", 0, "unlabelled", "unmarked"),
        ("Mind you, spoilers lie ahead.", 0, "unlabelled", "unmarked"),
        ("Mind you, spoilers lie ahead.", 1, "train", "marked"),
    ],
)
def test_the_scope_of_a_notice_decides_the_split(
    build_dataset, tmp_path, notice, spoiler_entry_count, expected_split, expected_policy
):
    items = [format_entry()] * spoiler_entry_count + [format_entry("Ann.")] * (20 - spoiler_entry_count)
    build_dataset({"a.html": create_page(body=f"<p>{notice}</p>{format_list(*items)}")})
    [work] = load_works(tmp_path / "data")
    assert (work.split, work.spoiler_policy, work.spans) == (
        expected_split,
        expected_policy,
        spoiler_entry_count,
    )


def test_a_work_that_warns_and_has_a_span_anywhere_stays_flagged(build_dataset):
    work = create_page(body=f"<p>{WARNINGS[0]}</p>" + format_list("{Emma/TropesAToM}") + UNTAGGED_LIST)
    report = build_dataset({"a.html": work, "b.html": create_page("Emma/TropesAToM")})
    assert [entry.spoiler_warning for entry in report["entries"]["train"]] == [True, True]


def test_an_unmarked_character_sheet_does_not_unlabel_its_work(build_dataset):
    sheet = create_page("Characters/Emma", f"<p>{WARNINGS[0]}</p>{UNTAGGED_LIST}")
    entries = build_dataset({"a.html": create_page(tabs=["Characters/Emma"]), "b.html": sheet})["entries"]

    assert [(entry.page[-15:], entry.spoiler_warning) for entry in entries["train"]] == [
        ("Literature/Emma", False)
    ]
    assert [entry.page[-15:] for entry in entries["unlabelled"]] == ["Characters/Emma"]
