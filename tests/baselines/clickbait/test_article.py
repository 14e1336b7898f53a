import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.baselines.clickbait.support import make_article, make_post
from tests.baselines.tiny import write_json_lines
from tvtropes_baselines.clickbait.article import Article
from tvtropes_baselines.clickbait.modeling.examples import locate_spoiler
from tvtropes_baselines.clickbait.posts import Post, normalize_post, read_posts, rewrite_question
from tvtropes_books import Span


@pytest.mark.parametrize(
    ("post", "question"),
    [
        ("This Is Why The Lamp Broke", "why this is the lamp broke"),
        ("Guess how much it cost", "how much guess it cost"),
        ("See HOW MANY left, and why", "how many see left, and why"),
        ("Here is how they ate so much", "how here is they ate so much"),
        ("What's in the box?", "what's in the box?"),
        ("A whole show somewhere", "a whole show somewhere"),
    ],
)
def test_rewrite_moves_first_question_word_to_front(post, question):
    assert rewrite_question(post) == question


def test_quotation_marks_are_normalized():
    assert normalize_post('"A"  ‘b’\n“c”') == "'A' 'b' 'c'"


def test_missing_spaces_between_paragraphs_are_restored():
    paragraphs = ("It was the otter.", "“I did it,” she said.", "A heron said “No.”", "Why?")
    assert make_article("".join(paragraphs)).text == make_article(*paragraphs).text == " ".join(paragraphs)


def test_title_is_included_only_with_new_words():
    assert make_article("Text.", title="Guess Who Took The Lamp!").text == "Text."
    article = make_article("Text.", title="Grey otter took the lamp")
    assert article.to_position(article.find_mentions("otter")[0]) == ((-1, 5), (-1, 10))


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.text("ab.A \n\xa0é😀", max_size=12), min_size=1, max_size=4), st.data())
def test_span_round_trips_through_position(paragraphs, data):
    article = make_article(*paragraphs, "z")
    offsets = st.sampled_from([index for index, character in enumerate(article.text) if character != " "])
    first, last = sorted([data.draw(offsets), data.draw(offsets)])
    span = Span(first, last + 1)
    assert article.to_span(article.to_position(span)) == span
    assert "".join(article.get_source_text(span).split()) == article.get_text(span).replace(" ", "")


@pytest.mark.parametrize(
    ("spoiler", "position", "expected"),
    [
        ("otter", None, [(16, 21), (31, 36)]),
        ("otter", ((1, 4), (1, 9)), [(31, 36)]),
        ("otter", ((1, 2), (1, 7)), [(31, 36)]),
        ("otter", ((7, 0), (7, 5)), [(16, 21), (31, 36)]),
        ("ran.\nThe", None, [(22, 30)]),
        ("a mistyped otter", ((1, 0), (1, 9)), [(27, 36)]),
        ("heron", None, []),
    ],
)
def test_spoiler_is_located_by_text_and_position(spoiler, position, expected):
    paragraphs = ("The potters pet otter ran.", "The otter hid.")
    post = Post("Who?", paragraphs, spoiler=(spoiler,), positions=(position,) if position else ())
    assert locate_spoiler(post, Article(post)) == [expected]


def test_position_without_end_falls_back_to_text(tmp_path):
    file = write_json_lines(tmp_path / "posts", [make_post(1) | {"spoilerPositions": [[[0, 3]]]}])
    (post,) = read_posts(file, spoilers=True)
    ((span,),) = locate_spoiler(post, article := Article(post))
    assert (article.get_source_text(span),) == post.spoiler


def test_positions_and_source_text_keep_original_spacing():
    article = make_article("  It was\n the otter.Nobody knew. ", "", " ", "Rain fell.")
    assert article.text == "It was the otter. Nobody knew. Rain fell."
    assert article.paragraphs == [(0, 30), (31, 41)]
    assert article.to_position(Span(18, 35)) == ((0, 20), (3, 4))
    assert article.get_source_text(Span(3, 24)) == "was\n the otter.Nobody"
    assert article.to_span(((0, 20), (0, 99))) == (18, 30)
    assert article.to_span(((1, 0), (3, 4))) is None
