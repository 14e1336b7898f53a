import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.known import shuffle_labels
from tests.baselines import tiny
from tvtropes_baselines.analysis import analyze
from tvtropes_baselines.data.document import find_words
from tvtropes_baselines.evaluation import compare, evaluate
from tvtropes_baselines.prediction import Predictor, Text
from tvtropes_baselines.prediction.retrieval.page import extract_stems
from tvtropes_baselines.prediction.retrieval.retriever import KnownSpoilerRetriever
from tvtropes_books import Entry, Sentence, Span, UserError, Work
from tvtropes_books.dataset.rows import to_row

SPOILER, PREMISE = "Godfrey pawns the diamond.", "Rachel inherits a jewel."
WORK = "Literature/TheMoonstone"


def make_word(rng):
    return "".join(rng.choices("bcdfghjklmnpqrstvwxz", k=5))


def make_entry(work, number, text, is_spoiler, title=""):
    sentences = (Sentence(text, (Span(0, len(text)),) * is_spoiler),)
    return Entry(id=f"{work}{number}", page=work, work=work, title=title, trope="Gag", sentences=sentences)


def make_page(work=WORK, title="The Moonstone", spoiler_count=5, untagged_count=15):
    rng = random.Random(0)
    texts = [(SPOILER, True), (PREMISE, False)]
    texts += [
        (f"{make_word(rng)} {make_word(rng)} {make_word(rng)}.", index < spoiler_count)
        for index in range(spoiler_count + untagged_count)
    ]
    return [make_entry(work, number, *pair, title) for number, pair in enumerate(texts)]


def write_dataset(directory, entries, name="train.jsonl"):
    tiny.write_json_lines(directory / name, map(to_row, entries))
    return directory


@pytest.fixture
def dataset(tmp_path):
    emmas = make_page("Literature/Emma", "Emma") + make_page("Film/Emma1996", "Emma (1996)")
    untagged = [make_entry("Film/Heat", 0, "Nothing is hidden here.", False, "Heat")]
    return write_dataset(tmp_path / "known", make_page() + emmas + untagged)


@pytest.fixture(scope="module")
def culprit_dataset(tmp_path_factory):
    """A dataset whose spoilers name each work's random culprit, so only the page predicts the labels."""
    rng, entries = random.Random(0), []
    for work in range(30):
        culprit, friend, rate = make_word(rng), make_word(rng), rng.uniform(0.15, 0.6)
        for number in range(30):
            is_spoiler = rng.random() < rate
            name = culprit if is_spoiler ^ (rng.random() < 0.1) else friend
            entries.append(
                make_entry(f"Literature/Case{work}", number, f"{name} {make_word(rng)} sings.", is_spoiler)
            )
    return write_dataset(tmp_path_factory.mktemp("culprit_dataset"), entries, "test.jsonl")


def compute_change(data, text, title="The Moonstone"):
    """Return the amount that the page of `title` in `data` adds to the log odds of `text`."""
    return KnownSpoilerRetriever(data).retrieve(title, [text]).explain_score(0).change


def parse_rows(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@given(st.text("aİs'’ -_O1."))
def test_every_word_has_one_stem(text):
    assert len(extract_stems(text)) == len(find_words(text))


def test_stems_ignore_suffixes_and_case():
    assert extract_stems("O’Brien's murders, Ann's MURDERER") == ["o'brien", "murde", "ann", "murde"]


@pytest.mark.parametrize("run", ["linear_run", pytest.param("tagger_run", marks=pytest.mark.slow)])
def test_tagged_words_raise_score_and_untagged_words_lower_it(run, dataset, request):
    predictor = Predictor.load(request.getfixturevalue(run), known=dataset)
    texts = ["So Godfrey pawned it!", "Rachel inherited the jewels.", "I loved this book."]
    unadjusted = [predictor.predict(text).probability for text in texts]
    spoiler, premise, opinion = (predictor.predict(text, work="moonstone").probability for text in texts)
    assert spoiler > unadjusted[0] and premise < unadjusted[1] and opinion == unadjusted[2]


@pytest.mark.slow
@pytest.mark.parametrize("spoiler_count", [0, 5, 60, 400])
def test_page_tagging_rate_does_not_change_score(spoiler_count, tmp_path):
    """The review's word is in every entry, so its spoiler rate equals the page's."""
    entries = [
        make_entry(WORK, index, f"Franklin {index} {index}x.", index <= spoiler_count, "The Moonstone")
        for index in range(spoiler_count + 17)
    ]
    others = [make_entry("Film/Heat", number, "Rain falls.", False) for number in range(9000)]
    assert compute_change(
        write_dataset(tmp_path, entries + others), "Franklin is a fine hero."
    ) == pytest.approx(0)


def test_description_provides_evidence_by_its_spans(dataset):
    fields = dict.fromkeys(Work.__dataclass_fields__) | dict.fromkeys(
        ["entries", "spoiler_entries", "spans"], 1
    )
    fields |= {"work": WORK, "title": "The Moonstone", "description": "Cuff grows roses.\nEzra brings opium."}
    tiny.write_json_lines(
        dataset / "works.jsonl", [asdict(Work(**fields | {"description_spans": [[18, 36]]}))]
    )
    assert compute_change(dataset, "Cuff and his roses") < 0 < compute_change(dataset, "Ezra has opium")


def test_passage_is_output_only_with_explain(linear_run, dataset, cli, tmp_path):
    (path := tmp_path / "review.txt").write_text("Godfrey pawned the diamond. I loved it.")
    command = ["predict", linear_run, path, "--known", dataset, "--work", "the moonstone"]
    assert SPOILER not in cli(*command).stdout
    [row] = parse_rows(cli(*command, "--explain"))
    spoiler, opinion = row["sentences"]
    assert row["known_work"] == WORK and spoiler["known_change"] > 1
    assert spoiler["known_passage"] == {
        "text": SPOILER,
        "spans": [[0, 26]],
        "entry": f"{WORK}0",
        "trope": "Gag",
    }
    assert (opinion["known_change"], opinion["known_passage"]) == (0, None)


def test_rows_without_matching_page_get_unadjusted_score(linear_run, dataset, cli, tmp_path):
    titles = ["Emma (1996)", "Emma", "The Monstone", "The Monstone", None, "Heat"]
    path = tiny.write_json_lines(
        tmp_path / "in.jsonl", ({"Work": title, "text": SPOILER} for title in titles)
    )
    result = cli("predict", linear_run, path, "--known", dataset)
    assert [row["known_work"] for row in parse_rows(result)] == ["Film/Emma1996", *[None] * 4, "Film/Heat"]
    first, *others = (row["sentences"] for row in parse_rows(result))
    assert others == [parse_rows(cli("predict", linear_run, path))[0]["sentences"]] * 5 and first != others[0]
    assert "'Emma' may be Film/Emma1996 or Literature/Emma" in result.stderr
    assert result.stderr.count("Did you mean 'The Moonstone'?") == 1
    assert "names no work" in result.stderr and "Film/Heat has no spoiler spans" in result.stderr


def test_work_column_selects_csv_column(linear_run, dataset, cli, tmp_path):
    (path := tmp_path / "in.csv").write_text(f"Book,review\nMoonstone,{SPOILER}\n")
    lines = cli("predict", linear_run, path, "--known", dataset, "--work-column", "book").stdout.splitlines()
    assert lines[0].endswith(",known_work") and lines[1].endswith(WORK)


def test_work_column_applies_only_to_input_and_must_exist(linear_run, dataset, entries, cli, tmp_path):
    (path := tmp_path / "in.csv").write_text(f"Book,review\nMoonstone,{SPOILER}\n")
    command = ["predict", linear_run, path, "--known", dataset, "--work-column"]
    assert WORK in cli(*command, "book", "--recall", "0.8", "--tune-on", entries).stdout
    result = cli(*command, "bok")
    assert result.exit_code == 1 and "'bok'" in result.stderr and "Book, review" in result.stderr


def test_previous_predictions_and_passages_are_dropped(linear_run, dataset, cli, tmp_path):
    path = tiny.write_json_lines(tmp_path / "in.jsonl", [{"work": WORK, "text": "Godfrey has the diamond."}])
    cli("predict", linear_run, path, "--known", dataset, "--explain", "--out", out := tmp_path / "out.jsonl")
    assert SPOILER in out.read_text()
    table = cli("predict", linear_run, out, "--format", "csv").stdout
    assert table.startswith("work,text,sentences,predicted_spoiler") and SPOILER not in table


def test_goodreads_titles_match_book_or_series_page(linear_run, dataset):
    predictor = Predictor.load(linear_run, known=dataset)
    titles = ["The Moonstone: An Annotated Edition", "The Opium Trial (Moonstone, #2)", "Heat: The Return"]
    assert [predictor.predict(SPOILER, work=title).known_work for title in titles] == [WORK, WORK, None]


def test_title_may_be_number_or_missing(linear_run, tmp_path):
    predictor = Predictor.load(linear_run, known=write_dataset(tmp_path, make_page(title="1984")))
    works = [predictor.predict(SPOILER, work=work).known_work for work in (1984, 1984.0, None, float("nan"))]
    assert works == [WORK, WORK, None, None]


def test_ambiguous_work_error_lists_candidates(linear_run, dataset, cli):
    result = cli("predict", linear_run, "--known", dataset, "--work", "emma")
    assert result.exit_code == 1 and "Film/Emma1996 or Literature/Emma" in result.stderr


def test_entry_is_excluded_by_id_or_when_evaluating(dataset):
    assert KnownSpoilerRetriever(dataset).retrieve(WORK, [SPOILER]).explain_score(0).change > 1
    assert KnownSpoilerRetriever(dataset).retrieve(WORK, [SPOILER], f"{WORK}0").explain_score(0) == (0, None)
    result = KnownSpoilerRetriever(dataset, evaluating=True).retrieve(WORK, [SPOILER.upper()])
    assert result.explain_score(0) == (0, None)


@pytest.mark.slow
def test_evaluate_reports_gain_that_shuffled_labels_remove(linear_run, culprit_dataset, tmp_path):
    metrics = evaluate(linear_run, culprit_dataset, known=culprit_dataset)
    assert metrics["within_work_roc_auc"] > 0.8 and metrics["known"]["gains"]["within_work_roc_auc"] > 0.25
    assert metrics["known"]["plain"]["roc_auc"] == evaluate(linear_run, culprit_dataset)["roc_auc"]
    shuffle_labels(culprit_dataset, tmp_path)
    gains = evaluate(linear_run, culprit_dataset, known=tmp_path)["known"]["gains"]
    assert abs(gains["within_work_roc_auc"]) < 0.06 and abs(gains["roc_auc"]) < 0.06


def test_predict_output_scores_same_as_evaluate(linear_run, culprit_dataset, cli, tmp_path):
    cli(
        "predict",
        linear_run,
        culprit_dataset / "test.jsonl",
        "--known",
        culprit_dataset,
        "--out",
        out := tmp_path / "out.jsonl",
    )
    direct = evaluate(linear_run, culprit_dataset, known=culprit_dataset)["roc_auc"]
    assert evaluate(out, culprit_dataset)["roc_auc"] == pytest.approx(direct, abs=0.002)


def test_comparison_has_separate_row_for_adjusted_scores(linear_run, culprit_dataset, cli):
    names = [row["name"] for row in compare([linear_run], culprit_dataset, known=culprit_dataset)["rows"]]
    assert names == ["linear", "linear, with known spoilers"]
    assert "Gain" in cli("evaluate", linear_run, "--data", culprit_dataset, "--known", culprit_dataset).stdout


def test_dataset_without_matching_works_is_rejected(linear_run, culprit_dataset, dataset, movies):
    with pytest.raises(UserError, match="knows none of the works"):
        evaluate(linear_run, culprit_dataset, known=dataset)
    with pytest.raises(UserError, match="has no entries of the wiki"):
        KnownSpoilerRetriever(movies)


def test_analyze_lists_untagged_sentence_matching_spoiler_passage(linear_run, tmp_path):
    data = write_dataset(
        tmp_path / "data",
        [*make_page(), make_entry(WORK, 99, "<b>Godfrey</b> dies over the diamond.", False)],
        "test.jsonl",
    )
    [example] = analyze(linear_run, data, tmp_path, ner_model=None, known=data)["untagged"]["examples"]
    assert (example["id"], example["passage"]["text"]) == (f"{WORK}99", SPOILER)
    assert "<b>Godfrey" not in (html := (tmp_path / "analysis.html").read_text()) and "Tagged in Gag" in html


def test_index_is_built_once_and_rebuilt_when_dataset_changes(dataset, caplog, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path / "cache"))
    assert compute_change(dataset, SPOILER) == compute_change(dataset, SPOILER) > 0
    assert caplog.text.count("Indexing") == 1
    write_dataset(dataset, [make_entry(WORK, 0, SPOILER, False, "The Moonstone"), *make_page()[2:]])
    assert compute_change(dataset, SPOILER) < 0
    assert len(list(cache.rglob("*.sqlite"))) == 1


def test_damaged_index_is_reported_and_unwritable_cache_is_tolerated(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path / "cache"))
    expected = compute_change(dataset, SPOILER)
    next(cache.rglob("*.sqlite")).write_bytes(b"junk" * 999)
    with pytest.raises(UserError, match="Delete it"):
        compute_change(dataset, SPOILER)
    shutil.rmtree(cache)
    cache.touch()
    assert compute_change(dataset, SPOILER) == expected


def test_retriever_is_thread_safe(linear_run, dataset):
    predictor = Predictor.load(linear_run, known=dataset)
    texts = [[Text(SPOILER, work=work)] for work in (WORK, "Emma 1996", "Literature/Emma")] * 8

    def predict_batch(batch):
        return list(predictor.stream(batch, explain=True))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predict_batch, texts)) == list(map(predict_batch, texts))
