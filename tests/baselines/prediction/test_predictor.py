import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tvtropes_baselines.baseline import train_baseline
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.modeling import scorer
from tvtropes_baselines.prediction import Predictor, Text
from tvtropes_books import marks

SAFE, SPOILER = "bob walks home today slowly.", "ann sings dies with the garden."


@pytest.fixture(scope="module")
def predictor(tagger_run):
    return Predictor.load(tagger_run, exact=True)


def get_span_texts(result):
    return [result.text[start:end] for start, end in result.spans]


def test_a_tagger_hides_the_spoiler_word(predictor):
    result = predictor.predict(f"{SAFE} {SPOILER}")
    assert [(s.text, s.is_spoiler) for s in result.sentences] == [(SAFE, False), (SPOILER, True)]
    assert result.sentences[1].spans == [(10, 14)]
    assert result.hide("Discord") == f"{SAFE} ann sings ||dies|| with the garden."


def test_predict_passes_the_trope_and_the_adjacent_sentences_to_the_model(predictor):
    [expected] = predictor.predict_documents([Document([SAFE, SPOILER], "Reveal")])
    assert predictor.predict(f"{SAFE} {SPOILER}", trope="Reveal").sentences == expected
    assert predictor.predict(f"{SAFE} {SPOILER}").sentences != expected


def test_whitespace_changes_no_score_and_offsets_refer_to_the_input(predictor):
    text = " \u200bann\tsings \xa0 di\xades with\nthe garden .  "
    [clean], result = predictor.predict(SPOILER).sentences, predictor.predict(text)
    [sentence] = result.sentences
    assert sentence.probability == clean.probability
    assert (result.starts, sentence.text, get_span_texts(result)) == ([2], text[2:-2], ["di\xades"])
    assert [sentence.text[w.start : w.end] for w in sentence.words][:3] == ["ann", "sings", "di\xades"]


@pytest.mark.parametrize("filler", [f"{SAFE} " * 300, "bob walks home " * 300], ids=["sentences", "one"])
def test_the_end_of_a_long_document_is_scored(predictor, filler):
    result = predictor.predict(filler + SPOILER)
    top_word = max(result.sentences[-1].words, key=lambda word: word.probability)
    assert result.text[result.starts[-1] + top_word.start :] == "dies with the garden."


def test_an_infinite_stream_is_consumed_in_batches(predictor, monkeypatch):
    monkeypatch.setattr(scorer, "MAX_BATCH_CHARACTERS", 200)
    numbers = itertools.count()
    results = predictor.stream([SAFE, "", SPOILER][number % 3] for number in numbers)
    assert [r.has_spoiler for r in itertools.islice(results, 30)] == [False, False, True] * 10
    assert next(numbers) < 40


def test_a_threshold_overrides_the_saved_one(tagger_run):
    assert Predictor.load(tagger_run, threshold=0).predict(SAFE).has_spoiler
    assert not Predictor.load(tagger_run, threshold=1).predict(SPOILER).has_spoiler


def test_a_model_that_tags_no_words_hides_complete_sentences(entries, tmp_path):
    train_baseline("linear", entries, tmp_path / "run")
    assert get_span_texts(Predictor.load(tmp_path / "run").predict(f" {SPOILER}  {SAFE}")) == [SPOILER]


def test_predict_and_stream_reject_the_other_s_argument_type(predictor):
    with pytest.raises(TypeError, match="use predict"):
        next(predictor.stream(SAFE))
    with pytest.raises(TypeError, match="use stream"):
        predictor.predict([SAFE, SPOILER])


@pytest.mark.parametrize("input_markup", marks.MARKUPS)
def test_marked_spans_stay_hidden_and_marks_change_no_score(predictor, input_markup):
    plain = f"{SAFE} {SPOILER}"
    source = marks.hide(plain, [(4, 14), (21, 38)], input_markup)
    result, unmarked = predictor.predict(source), predictor.predict(plain)
    assert [s.probability for s in result.sentences] == [s.probability for s in unmarked.sentences]
    assert all(
        source.startswith(s.text, offset) for s, offset in zip(result.sentences, result.starts, strict=True)
    )
    assert get_span_texts(result)[:2] == ["walks home", "slowly."] and result.sentences[0].is_spoiler
    for markup in marks.MARKUPS:
        text, spans = marks.read_marks(result.hide(markup), markup)
        assert [text[start:end] for start, end in spans] == ["walks home", "slowly. ann sings dies"]


def test_a_mark_may_span_presplit_sentences(predictor):
    [result] = predictor.stream([Text(["bob ||walks home.", "today|| slowly."])])
    assert [(s.text, s.spans) for s in result.sentences] == [
        ("bob ||walks home.", [(6, 17)]),
        ("today|| slowly.", [(0, 5)]),
    ]
    assert result.to_row()["marked_spans"] == [[6, 23]]


def test_a_lower_threshold_hides_more_up_to_everything(tagger_run):
    results = [Predictor.load(tagger_run, t).predict(f"{SAFE} {SPOILER}") for t in (1, None, 0.01, 1e-4, 0)]
    offsets = [{offset for span in result.spans for offset in range(*span)} for result in results]
    assert all(map(set.issubset, offsets, offsets[1:])) and get_span_texts(results[-1]) == [SAFE, SPOILER]
    assert get_span_texts(Predictor.load(tagger_run, whole_sentences=True).predict(f"{SAFE} {SPOILER}")) == [
        SPOILER
    ]


def test_a_null_text_gets_an_empty_result(predictor):
    results = [predictor.predict(None), *predictor.stream([None, float("nan")])]
    assert [(r.text, r.sentences, r.probability) for r in results] == [("", [], 0)] * 3


def test_a_predictor_is_thread_safe(predictor):
    texts = [f"{SAFE} " * number + f"||{SAFE}|| {SPOILER}" for number in range(8)] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predictor.predict, texts)) == list(map(predictor.predict, texts))


def test_an_unpaired_surrogate_is_scored_and_preserved(predictor):
    result = predictor.predict(text := f"{SPOILER} So \ud83d")
    assert result.has_spoiler and " ".join(sentence.text for sentence in result.sentences) == text


def test_offsets_refer_to_an_unnormalized_presplit_sentence(predictor):
    text = "\u200b  ann \t walks \xad  dies home\x07 today ."
    [prediction] = next(predictor.stream([Text([text])])).sentences
    assert [text[word.start : word.end] for word in prediction.words] == "ann walks dies home today".split()
    assert [text[start:end] for start, end in prediction.spans] == ["dies"]
    [[expected]] = predictor.predict_documents([Document(["ann walks dies home today."])])
    assert prediction.probability == expected.probability


def test_a_spoiler_at_the_end_of_a_very_long_sentence_is_found(predictor):
    text = "ann walks home with tea " * 100 + "dies today."
    [[prediction]] = predictor.predict_documents([Document([text])])
    assert len(prediction.words) == 502
    assert max(prediction.words, key=lambda word: word.probability).start == text.index("dies")


def test_empty_and_wordless_documents_keep_their_order(predictor, monkeypatch):
    monkeypatch.setattr(scorer, "MAX_BATCH_CHARACTERS", 1)
    texts = [Text([]), Text(["", " ", "?!"]), Text(["😀 é"], trope="x " * 500), Text([])]
    scored = [result.sentences for result in predictor.stream(texts)]
    assert [[p.text for p in predictions] for predictions in scored] == [text.content for text in texts]
    assert all(0 <= p.probability <= 1 and p.is_spoiler == bool(p.spans) for ps in scored for p in ps)
