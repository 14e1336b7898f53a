import json

import lxml.html
import pytest

from tests.baselines import tiny
from tvtropes_baselines.analysis import analyze
from tvtropes_baselines.analysis.entities import load_entity_recognizer
from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.evaluation import published_results
from tvtropes_books import Entry, Sentence, Span, UserError
from tvtropes_books.dataset.rows import to_row


@pytest.fixture
def run(entries, tmp_path):
    train_baseline("linear", entries, tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture(scope="module")
def ner_model(encoder, tmp_path_factory):
    """The directory of a tiny model that tags every word as a person."""
    import torch
    import transformers

    directory = tmp_path_factory.mktemp("ner")
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        encoder(), id2label={0: "O", 1: "B-PER"}
    )
    model.classifier.bias.data = torch.tensor([0.0, 50.0])
    model.save_pretrained(directory)
    transformers.AutoTokenizer.from_pretrained(encoder()).save_pretrained(directory)
    return directory


def parse_html(path):
    return lxml.html.fromstring(path.read_bytes())


def test_command_writes_self_contained_html_and_json(cli, run, entries, ner_model):
    result = cli("analyze", run, "--data", entries, "--ner-model", ner_model)
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1].split()[-2] == "100.0%"  # lower without the gold span
    report = json.loads((run / "analysis.json").read_text())
    erasure = report["erasure"]
    assert erasure["sentences"] == report["spoilers"] > 10
    assert erasure["spoiler"]["lower_without_span"] == erasure["spoiler"]["higher_with_span_alone"] == 1
    assert erasure["control"]["higher_with_span_alone"] == 0
    positive, negative = report["entities"]["rows"][:2]
    assert (positive["is_entity"], negative["sentences"], negative["is_entity"]) == (1, 0, None)
    root = parse_html(run / "analysis.html")
    assert len(root.xpath("//svg")) == 2 and not root.xpath("//*[@src or @href] | //script")
    assert all(words in root.text_content() for words in ("--genres append", "toy data"))
    assert not root.xpath("//th[.='Paper']") and "paper" not in result.stdout
    assert str(run.parent.parent) not in json.dumps(report)


def test_published_results_appear_for_the_paper_test_set(cli, run, ner_model, tmp_path, monkeypatch):
    books = tiny.write_books(tmp_path / "books")
    monkeypatch.setitem(
        published_results.TEST_SENTENCES, "books", open_corpus(books).load_split("test").sentence_counts.sum()
    )
    assert "81.0%" in cli("analyze", run, "--data", books, "--ner-model", ner_model).stdout
    assert all(n in parse_html(run / "analysis.html").text_content() for n in ("81%", "61%", "78%", "46.3%"))


def test_entities_are_found_beyond_the_first_window(ner_model):
    text = "ann walks " * 100 + "bob"
    entities = load_entity_recognizer(str(ner_model))({"dee", text})
    assert entities["dee"] == [(0, 3)] and entities[text][-1] == (len(text) - 3, len(text))


@pytest.mark.parametrize("model", ["nobody/no-such-model", "bare encoder"])
def test_unusable_ner_model_omits_only_the_entity_table(cli, run, entries, encoder, model):
    model, cause = (model, "Cannot download") if "/" in model else (encoder(), "not a named-entity model")
    result = cli("analyze", run, "--data", entries, "--ner-model", model, "--json")
    report = json.loads(result.stdout)
    assert report["erasure"]["sentences"] and report == json.loads((run / "analysis.json").read_text())
    for message in (
        report["entities"]["absent"],
        result.stderr,
        parse_html(run / "analysis.html").text_content(),
    ):
        assert cause in message and "--ner-model" in message


def test_corpus_without_spans_reports_errors(run, tmp_path):
    report = analyze(run, tiny.write_movies(tmp_path / "movies", by_trope=True), tmp_path / "out", mistakes=3)
    assert "no spans" in report["erasure"]["absent"] and "no spans" in report["entities"]["absent"]
    misses = report["mistakes"]["misses"]
    assert (misses["count"], len(misses["examples"])) == (30, 3)
    cards = parse_html(tmp_path / "out" / "analysis.html").xpath(
        "//*[@class='sentence']/mark[@class='true']/text()"
    )
    assert cards == [example["text"] for example in misses["examples"]]


def test_html_escapes_corpus_text_and_marks_spans(run, tmp_path):
    text = "<script>x</script> & <b>ann</b>"
    entry = Entry(id="1", page="", work="<i>W", trope="<u>T", sentences=(Sentence(text, (Span(21, 31),)),))
    false_positive = Entry(id="2", page="", work="V", trope="T", sentences=(Sentence("dies dies"),))
    data = tiny.write_json_lines(tmp_path / "mine.jsonl", map(to_row, [entry, false_positive]))
    analyze(run, data, tmp_path / "mine.html", ner_model=None)
    root = parse_html(tmp_path / "mine.html")
    assert not root.xpath("//script | //b | //i | //u") and text in root.text_content()
    assert [(m.get("class"), m.text) for m in root.xpath("//*[@class='sentence']/mark")] == [
        ("predicted", "dies dies"),
        ("true", "<b>ann</b>"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "family"), [("minilm", "electra"), ("minilm-seq", "albert")])
def test_appended_genres_produce_attention_table(encoder, tmp_path, recipe, family, monkeypatch):
    data, run = tiny.write_goodreads(tmp_path / "data", reviews=120), tmp_path / "run"
    train_baseline(recipe, data, run, model=encoder(family), genres="append", epochs=1, mixed_precision=False)
    monkeypatch.setitem(
        published_results.TEST_SENTENCES,
        "goodreads",
        open_corpus(data).load_split("test").sentence_counts.sum(),
    )
    rows = analyze(run, data, exact=True)["attention"]["rows"]
    classes = ("both", "non-spoiler", "spoiler")
    assert [(row["layer"], row["class"]) for row in rows] == [(n, name) for n in (2, 1) for name in classes]
    assert rows[0]["inputs"] == rows[1]["inputs"] + rows[2]["inputs"]
    # A barely trained model has almost uniform attention.
    assert all(0.1 < row["uniform"] < 0.4 and abs(row["real"] - row["uniform"]) < 0.02 for row in rows)
    assert "0.2095" in parse_html(run / "analysis.html").text_content()


def test_only_an_earlier_report_is_replaced(cli, run, entries):
    arguments = ("analyze", run, "--data", entries, "--no-entities", "--limit", 10)
    assert cli(*arguments).exit_code == cli(*arguments).exit_code == 0
    report = json.loads((run / "analysis.json").read_text())
    assert report["sampled"] and report["documents"] == 10
    metrics = (run / "metrics.json").read_text()
    assert "metrics.json is not an analysis" in cli(*arguments, "--out", run / "metrics.html").stderr
    assert (run / "metrics.json").read_text() == metrics
    (run / "analysis.json").write_text(json.dumps(report | {"format_version": 2}))
    assert "newer release" in cli(*arguments).stderr


@pytest.mark.parametrize("name", ["corpus.json", "corpus.html", "link.html"])
def test_report_never_replaces_the_corpus(run, tmp_path, name):
    rows = [to_row(entry) | {"generator": "tvtropes-books analyze"} for entry in tiny.make_entries("test", 9)]
    corpus = tiny.write_json_lines(tmp_path / "corpus.json", rows)
    (tmp_path / "link.json").symlink_to(corpus)
    original = corpus.read_bytes()
    with pytest.raises(UserError, match="belongs to the input"):
        analyze(run, corpus, tmp_path / name, ner_model=None)
    assert corpus.read_bytes() == original and not list(tmp_path.glob("*.html"))


def test_file_that_mentions_the_command_is_not_a_report(run, entries):
    (run / "notes.html").write_text("<p>Run tvtropes-books analyze next.</p>")
    with pytest.raises(UserError, match="is not an analysis"):
        analyze(run, entries, run / "notes.html", ner_model=None)


def test_replaced_report_keeps_its_permissions(run, entries):
    analyze(run, entries, ner_model=None)
    paths = [run / "analysis.html", run / "analysis.json"]
    for path in paths:
        path.chmod(0o600)
    analyze(run, entries, ner_model=None)
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o600, 0o600]


def test_failed_analysis_creates_no_directory(run, entries, tmp_path):
    with pytest.raises(UserError):
        analyze(run, entries, tmp_path / "new/report", ner_model=None, known=tmp_path / "missing")
    assert not (tmp_path / "new").exists()
    with pytest.raises(UserError, match="not a writable directory"):
        analyze(run, entries, run / "metrics.json/report", ner_model=None)
