"""The spaCy component, and builds that split with a spaCy pipeline."""

import subprocess
import sys

import pytest
import spacy

from tests.pages import create_page, format_entry, format_list, parse_sentence
from tvtropes_books import UserError
from tvtropes_books.sentences import COMPONENT_NAME, lexicon, pipeline


@pytest.mark.slow
def test_add_pipe_finds_the_component_without_an_import():
    program = (
        f"import spacy; nlp = spacy.blank('en'); nlp.add_pipe({COMPONENT_NAME!r});"
        "print(*nlp('Dr. Hart waves. Ann nods.').sents, sep='|')"
    )
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert output == "Dr. Hart waves.|Ann nods.\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ('"Why?" he asked. "Go."', ['"Why?" he asked.', '"Go."']),
        (" J. R. Hart waves.\n\nAnn nods.", [" J. R. Hart waves.\n\n", "Ann nods."]),
    ],
)
def test_the_component_sets_sentence_starts(text, expected):
    doc = pipeline.set_sentence_starts(spacy.blank("en")(text))
    assert [span.text for span in doc.sents] == expected


def test_the_component_warns_after_a_parser():
    doc = spacy.tokens.Doc(
        spacy.blank("en").vocab, ["Go", ".", "Stop"], heads=[0, 0, 0], deps=["ROOT", "p", "c"]
    )
    with pytest.warns(UserWarning, match='before="parser"'):
        assert len(list(pipeline.set_sentence_starts(doc).sents)) == 1


def test_every_spacy_abbreviation_is_recognized_unless_it_is_a_name():
    exceptions = spacy.blank("en").Defaults.tokenizer_exceptions
    words = {word for word in exceptions if word.endswith(".") and word[:-1].replace(".", "").isalpha()}
    missed = {word for word in words if not lexicon.is_abbreviation(word[:-1])}
    assert len(words) > 100 and missed <= set(lexicon._EXCLUDED_ABBREVIATIONS)


def save_pipeline(directory, punctuation=None):
    nlp = spacy.blank("en")
    nlp.meta.update(name="semicolons", version="1.2.3")
    if punctuation:
        nlp.add_pipe("sentencizer", config={"punct_chars": punctuation})
    nlp.to_disk(directory)
    return str(directory)


def test_a_pipeline_splits_the_sentences_and_spans_stay_exact(build_dataset, tmp_path):
    body = format_list(format_entry("It rains. Ann <s>lies; Tom</s> hangs."))
    report = build_dataset(
        {"a.html": create_page(body=body)}, spacy_model=save_pipeline(tmp_path / "model", [";"])
    )

    assert report["all"][0].sentences == (
        parse_sentence("It rains. Ann ⟦lies;⟧"),
        parse_sentence("⟦Tom⟧ hangs."),
    )
    for name in ("README.md", "report.html", "report.json"):
        text = (tmp_path / "data" / name).read_text()
        assert "en_semicolons 1.2.3" in text and str(tmp_path) not in text


def test_the_report_names_the_default_splitter(build_dataset):
    assert (
        build_dataset({"a.html": create_page()})["settings"]["splitter"]
        == f"{COMPONENT_NAME} (spaCy {spacy.__version__})"
    )


def test_an_unusable_pipeline_is_rejected(build_dataset, tmp_path):
    with pytest.raises(UserError, match="no_such_pipeline: cannot load"):
        build_dataset({"a.html": create_page()}, spacy_model="no_such_pipeline")
    with pytest.raises(UserError, match="sets no sentence boundaries"):
        build_dataset({}, spacy_model=save_pipeline(tmp_path / "model"))
