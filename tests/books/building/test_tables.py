"""The works and tropes tables, and canonical trope ids."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from tests.books.support import URL, create_warc
from tests.pages import create_page, format_entry, format_list
from tvtropes_books import Span, Trope, UserError, Work, load, load_tropes, load_works
from tvtropes_books.build import SAMPLE, Settings, build

STORED = Path(__file__).parents[2] / "stored/format-1/dataset"
WARNING = "<p>All spoilers are unmarked.</p>"


@pytest.fixture
def build_works(build_dataset, tmp_path):
    def build_and_load(files, **settings):
        build_dataset(files, **settings)
        return list(load_works(tmp_path / "data"))

    return build_and_load


def create_trope_page(name, *tropes, text="It is <s>Bo</s>.", introduction=""):
    return create_page(name, introduction + format_list(*(format_entry(text, trope) for trope in tropes)))


def test_work_row_combines_main_page_and_subpages(build_works):
    introduction = (
        "<p><em>Emma</em> is an 1815 novel by {Creator/JaneAusten}.</p><p>She <s>marries</s>.</p><hr>"
    )
    files = {
        "a.html": create_page(
            body=introduction + format_list("{Emma/TropesAToZ}"), indexes=["Main/RomanceNovel"]
        ),
        "b.html": create_page(
            "Emma/TropesAToZ",
            "<p>Back.</p>" + format_list(format_entry("<s>A</s> or <s>B</s>."), format_entry("No.")),
        ),
        "c.html": create_page("Literature/Empty", "<p>No tropes yet.</p>"),
    }
    assert build_works(files) == [
        Work(
            work="Literature/Emma",
            title="Emma",
            medium="Literature",
            split="train",
            description="Emma is an 1815 novel by Jane Austen.\nShe marries.",
            description_spans=(Span(42, 49),),
            indexes=("RomanceNovel",),
            creators=("Jane Austen",),
            year=1815,
            decade=1810,
            century=19,
            genres=("fiction", "romance"),
            spoiler_policy="marked",
            bare_tropes=(),
            bare_spoiler_tropes=(),
            entries=2,
            spoiler_entries=1,
            spans=2,
        )
    ]


def test_unstated_metadata_is_null(build_works):
    [work] = build_works(
        {"b.html": create_trope_page("Emma/TropesAToZ", "TheMole", text="No.")}, split_by="entry"
    )
    non_null_fields = {name for name in Work.__slots__ if getattr(work, name) is not None}
    assert non_null_fields == {
        "work",
        "title",
        "bare_tropes",
        "bare_spoiler_tropes",
        "entries",
        "spoiler_entries",
        "spans",
    }


@pytest.mark.parametrize(
    ("heading", "lead", "decades", "expected"),
    [
        ("Emma (1996)", "Ann rows.", [], (1996, 1990)),
        ("Emma, 1985", "Ann rows.", [2020], (None, 2020)),
        ("Emma (1996)", "A 1997 film.", [], (None, 1990)),
        ("Emma", "A 1999 film.", [2000], (None, None)),
        ("Emma", "A 2001 film.", [1990, 2000], (None, None)),
        ("Emma", "Ann rows.", [1990, 2000], (None, None)),
    ],
)
def test_dates_that_disagree_are_null(build_works, heading, lead, decades, expected):
    indexes = [f"Main/FilmsOfThe{decade}s" for decade in decades]
    [work] = build_works(
        {
            "a.html": create_page(
                "Film/Emma",
                body=f"<p>{lead}</p>{format_list(format_entry())}",
                heading=heading,
                indexes=indexes,
            )
        }
    )
    assert (work.year, work.decade) == expected


def test_spoiler_policy_and_rate_distinguish_unlabelled_works(build_dataset, tmp_path):
    report = build_dataset(
        {
            "a.html": create_trope_page("Film/A", "TheMole"),
            "b.html": create_trope_page("Film/B", "TheMole", introduction=WARNING),
            "c.html": create_trope_page("Film/C", "TheMole", "Twist", text="No.", introduction=WARNING),
            "d.html": create_trope_page("Manga/D", "TheMole", "TheMole", text="No."),
        }
    )
    works, (mole, twist) = list(load_works(tmp_path / "data")), load_tropes(tmp_path / "data")

    assert [work.spoiler_policy for work in works] == ["marked", "partly marked", "unmarked", None]
    assert works[2].split == "unlabelled"
    assert (mole.works, mole.entries, mole.labelled_entries, mole.spoiler_rate) == (4, 5, 4, 0.5)
    assert twist.spoiler_rate is None
    assert report["tables"]["works"]["by_medium"] == {"Film": 3, "Manga": 1}
    assert (report["tables"]["works"]["labelled_without_spans"], report["labelled"]["works"]) == (1, 3)


def test_spellings_and_redirects_get_one_trope_id_and_entry_ids_are_stable(build_dataset, tmp_path):
    variant_page = create_trope_page("Film/A", "Bookends", "FullCircle", "OldTwist", "Loop", "Lost")
    before = build_dataset({"a.html": variant_page})["all"]

    def create_redirect_record(old, new):
        return f"Main/{old}", "", "2024-01-01", "302 Found", {"Location": f"{URL}Main/{new}"}

    redirects = [("FullCircle", "Ring"), ("Ring", "BookEnds"), ("OldTwist", "NewTwist"), ("Lost", "HomePage")]
    redirects += [("Loop", "Pool"), ("Pool", "Loop")]
    report = build_dataset(
        {
            "b.html": create_trope_page("Film/B", "BookEnds", "BookEnds", text="No."),
            "r.warc": create_warc(*(create_redirect_record(*pair) for pair in redirects)),
        }
    )
    after = [entry for entry in report["all"] if entry.work == "Film/A"]
    tropes = list(load_tropes(tmp_path / "data"))

    assert [entry.trope_id for entry in after] == ["BookEnds", "BookEnds", "NewTwist", "Loop", "Lost"]
    assert [(entry.id, entry.trope) for entry in after] == [(entry.id, entry.trope) for entry in before]
    assert tropes[0] == Trope(
        trope_id="BookEnds",
        name="Book Ends",
        other_spellings=("Bookends", "FullCircle"),
        works=2,
        entries=4,
        labelled_entries=4,
        spoiler_entries=2,
        spoiler_rate=0.5,
    )
    assert (tropes[-1].name, tropes[-1].other_spellings) == ("New Twist", ("OldTwist",))


def test_trope_name_ignores_unrelated_link_text(build_dataset, tmp_path):
    items = ["{Main/DejaVu|Déjà Vu}: Again.", *["{Main/DejaVu|Once More}: Again."] * 2, "Unlinked: Yes."]
    build_dataset({"a.html": create_page(body=format_list(*items))})
    assert [trope.name for trope in load_tropes(tmp_path / "data")] == ["Déjà Vu"]


def test_the_samples_tables_agree_with_its_entries(sample_dataset):
    splits = {
        split: list(load(sample_dataset / f"{split}.jsonl"))
        for split in ("train", "validation", "test", "unlabelled")
    }
    works, tropes = list(load_works(sample_dataset)), list(load_tropes(sample_dataset))

    assert works == list(load_works(sample_dataset / "works.parquet"))
    assert tropes == list(load_tropes(sample_dataset / "tropes.parquet"))
    assert {(w.work, w.split): w.entries for w in works} == Counter(
        (entry.work, split) for split, entries in splits.items() for entry in entries
    )
    assert {t.trope_id: t.entries for t in tropes} == Counter(e.trope_id for s in splits.values() for e in s)
    assert all(work.description and work.year and work.creators and work.indexes for work in works)


def test_loading_a_table_as_entries_is_rejected(sample_dataset):
    for name in ("works.jsonl", "tropes.parquet"):
        with pytest.raises(UserError, match=rf"is the table of .*load_{Path(name).stem} reads it"):
            list(load(sample_dataset / name))


def test_a_table_that_pandas_saved_again_reads_the_same(build_dataset, tmp_path):
    build_dataset({"a.html": create_page(heading="Emma (1996)"), "b.html": create_page("Film/B")})
    pd.read_parquet(tmp_path / "data/works.parquet").to_json(
        tmp_path / "w.jsonl", orient="records", lines=True
    )
    assert list(load_works(tmp_path / "w.jsonl")) == list(load_works(tmp_path / "data"))


@pytest.mark.parametrize(
    "change", [{"year": 1815.5}, {"genres": "poetry"}, {"description_spans": [[0, 9999]]}]
)
def test_invalid_row_is_reported_with_its_line(sample_dataset, tmp_path, change):
    row = json.loads((sample_dataset / "works.jsonl").read_bytes().splitlines()[0])
    (tmp_path / "works.jsonl").write_text(json.dumps(row | change))
    with pytest.raises(UserError, match=r"works\.jsonl, line 1: not a valid work"):
        list(load_works(tmp_path))


def test_a_dataset_from_before_the_tables_is_replaced(build_dataset, tmp_path):
    shutil.copytree(STORED, tmp_path / "data")
    with pytest.raises(UserError, match="rebuild it"):
        load_works(tmp_path / "data")
    build_dataset({"a.html": create_page()})
    assert [work.work for work in load_works(tmp_path / "data")] == ["Literature/Emma"]


def test_user_file_with_a_table_name_is_not_replaced(tmp_path):
    (tmp_path / "works.jsonl").write_text("mine")
    with pytest.raises(UserError, match=r"works\.jsonl was not written by a build"):
        build([SAMPLE], tmp_path, Settings(workers=1))


@pytest.mark.slow
def test_datasets_and_mlcroissant_read_the_tables(build_dataset, tmp_path):
    import datasets
    import mlcroissant

    introduction = "<p>A 1999 novel. Ann <s>sinks</s>.</p>"
    full_page = create_page(
        body=introduction + format_list(format_entry()), indexes=["Main/Poetry", "Creator/Bo"]
    )
    build_dataset(
        {
            "a.html": full_page,
            "b.html": create_trope_page("Oars/TropesAToZ", "Twist", text="No.", introduction=WARNING),
        }
    )
    data = tmp_path / "data"
    croissant = mlcroissant.Dataset(data / "croissant.json")
    for table, key in [("works", "work"), ("tropes", "trope_id")]:
        rows = [json.loads(line) for line in (data / f"{table}.jsonl").read_bytes().splitlines()]
        loaded = datasets.load_dataset(str(data), table, split=table, cache_dir=str(tmp_path / "cache"))
        assert loaded.to_list() == rows
        assert [r[f"{table}/{key}"].decode() for r in croissant.records(table)] == [row[key] for row in rows]
    work = next(iter(croissant.records("works")))
    assert (work["works/year"], work["works/genres"]) == (1999, [b"poetry"])
