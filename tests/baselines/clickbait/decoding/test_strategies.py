import pytest

from tests.baselines.clickbait.support import FILLER, LIST_ITEMS, REASON, StubNetwork
from tvtropes_baselines.clickbait.decoding.ranking import PRIOR_WEIGHTS, build_ranking_example, fit_weights
from tvtropes_baselines.clickbait.modeling.encoding import encode_article, score_articles
from tvtropes_baselines.clickbait.modeling.networks import HEAD_INDEX, TypePrediction
from tvtropes_baselines.clickbait.posts import Post
from tvtropes_baselines.clickbait.recipes import DecodingSettings
from tvtropes_baselines.clickbait.spoiler import decode_spoilers

OTTER = "It was the otter after all."
MIN_SCORE = -20


def extract_spoiler(
    network, paragraphs, spoiler_type, strategy, post="Guess", weights=PRIOR_WEIGHTS, probabilities=None
):
    articles = [encode_article(network, Post(post, tuple(paragraphs)), rewrite=False)]
    (spans,) = decode_spoilers(
        network,
        articles,
        [TypePrediction(spoiler_type, probabilities or {spoiler_type: 1})],
        DecodingSettings(**{spoiler_type: strategy}),
        weights,
    )
    return [articles[0].article.get_source_text(span) for span in spans]


@pytest.mark.parametrize("strategy", ["raw", "ranked"])
def test_answer_in_last_window_is_found(strategy):
    assert extract_spoiler(StubNetwork({"otter": 5}), [*FILLER * 50, OTTER], "phrase", strategy) == ["otter"]


def test_five_words_truncates_the_answer():
    network = StubNetwork({"cheap": (5, MIN_SCORE), "snow": (MIN_SCORE, 5)})
    assert extract_spoiler(network, [REASON], "phrase", "raw") == [REASON.rstrip(".")]
    assert extract_spoiler(network, [REASON], "phrase", "five-words") == ["Cheap rusty bolts snapped under"]


def test_sentence_and_retry_strategies():
    network = StubNetwork({"otter": 6, "cheap": (3, MIN_SCORE), "snow": (MIN_SCORE, 3)})
    article = [f"{FILLER[0]} {OTTER} {REASON}"]
    assert extract_spoiler(network, article, "passage", "raw") == ["otter"]
    assert extract_spoiler(network, article, "passage", "sentence") == [OTTER]
    assert extract_spoiler(network, article, "passage", "retry") == [REASON.rstrip(".")]
    assert extract_spoiler(network, [OTTER], "passage", "retry") == ["otter"]


def test_repeat_removes_each_answer_sentence_and_stops_at_five():
    ranks = {"otter": 9, "badger": 8, "heron": 7, "lamp": 6, "boat": 5, "clock": 4, "piano": 3}
    sentences = [f"It was the {words}." for words in ("piano", "otter after a badger", *list(ranks)[2:6])]
    network = StubNetwork(ranks)
    assert extract_spoiler(network, sentences, "multi", "repeat") == [
        "otter",
        "heron",
        "lamp",
        "boat",
        "clock",
    ]
    assert extract_spoiler(network, [OTTER], "multi", "repeat") == ["otter"]


def test_only_changed_windows_are_rescored():
    network = StubNetwork({"otter": 6, "cheap": (3, MIN_SCORE), "snow": (MIN_SCORE, 3)})
    article = [OTTER, REASON, *FILLER * 50]
    extract_spoiler(network, article, "passage", "raw")
    first_pass_count = network.scored_window_count
    assert extract_spoiler(network, article, "passage", "retry") == [REASON.rstrip(".")]
    assert network.scored_window_count == 2 * first_pass_count + 1


def test_ranking_maximizes_expected_bleu():
    starts = dict.fromkeys(["cheap", "rusty", "bolts"], (5, MIN_SCORE))
    network = StubNetwork({**starts, "snow": (MIN_SCORE, 5), "it": (5.5, MIN_SCORE), "all": (MIN_SCORE, 5)})
    article, token_weights = [REASON, *FILLER[:2] * 15, OTTER], {"passage": {"start": 1, "end": 1}}
    assert extract_spoiler(network, article, "passage", "raw") == [OTTER.rstrip(".")]
    assert (
        "bolts snapped under heavy snow"
        in extract_spoiler(network, article, "passage", "ranked", weights=token_weights)[0]
    )


def test_fitted_weights_prefer_complete_sentences_for_passages():
    network = StubNetwork({"rusty": (-6, MIN_SCORE), "heavy": (MIN_SCORE, -6)})
    article = (FILLER[0], REASON, FILLER[1])
    post = Post("Guess", article, type="passage", spoiler=(REASON,))
    score_articles(network, articles := [encode_article(network, post, rewrite=False)])
    weights = fit_weights([build_ranking_example(articles[0])] * 30)
    assert extract_spoiler(network, article, "passage", "ranked") != [REASON]
    assert extract_spoiler(network, article, "passage", "ranked", weights=weights)[0].rstrip(
        "."
    ) == REASON.rstrip(".")


def test_multi_without_list_has_announced_count_in_article_order():
    network = StubNetwork({"heron": 9, "otter": 8, "badger": 7, "weasel": 6})
    words = ["weasel", "badger", "heron", "otter", "heron"]
    article = [f"It was the {word}. {' '.join(FILLER * 4)}" for word in words]
    assert extract_spoiler(network, article, "multi", "ranked") == ["heron", "otter"]
    assert extract_spoiler(network, article, "multi", "ranked", post="Three thieves") == [
        "badger",
        "heron",
        "otter",
    ]


def test_list_is_extracted_without_the_network():
    network = StubNetwork({})
    assert extract_spoiler(network, LIST_ITEMS, "multi", "ranked") == LIST_ITEMS
    assert (
        extract_spoiler(network, LIST_ITEMS, "multi", "ranked", post="Two ways to keep it") == LIST_ITEMS[:2]
    )
    assert network.scored_window_count == 0


def test_uncertain_types_compete_in_the_ranking():
    probabilities = {"phrase": 0.35, "passage": 0.45, "multi": 0.2}
    network = StubNetwork({"otter": 5})
    network.table[:, HEAD_INDEX["passage"]] = -8
    assert extract_spoiler(
        network, [*FILLER, REASON, OTTER], "passage", "ranked", probabilities=probabilities
    ) == ["otter"]
    assert (
        extract_spoiler(network, [*LIST_ITEMS, OTTER], "passage", "ranked", probabilities=probabilities)
        == LIST_ITEMS
    )
    assert extract_spoiler(
        network, [*LIST_ITEMS, OTTER], "phrase", "ranked", probabilities={"phrase": 1, "multi": 0.01}
    ) == ["otter"]
