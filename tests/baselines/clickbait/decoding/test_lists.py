import pytest

from tests.baselines.clickbait.support import make_article
from tvtropes_baselines.clickbait.decoding.lists import find_headings, find_numbered_items, parse_item_count

BODY = "This is a longer paragraph, which goes on for a good many words about the heading above it."


@pytest.mark.parametrize(
    ("post", "count"),
    [
        ("7 ways to keep a lamp", 7),
        ("The Three Best-Kept Secrets", 3),
        ("12 people who took a boat", 12),
        ("She left 7 years ago, and has regrets", None),
        ("This $5 lamp has secrets", None),
        ("A 9-year-old takes lamps", None),
    ],
)
def test_parse_item_count(post, count):
    assert parse_item_count(post) == count


@pytest.mark.parametrize(
    ("paragraphs", "items"),
    [
        (["1. Oil", BODY, "2. Dust", BODY, "3. Cover"], ["1. Oil", "2. Dust", "3. Cover"]),
        (["#3: Cover", BODY, "#2: Dust", BODY, "#1: Oil"], ["#1: Oil", "#2: Dust", "#3: Cover"]),
        (["1", "Oil", BODY, "2", "Dust", BODY, "3", "Cover"], ["1 Oil", "2 Dust", "3 Cover"]),
        ([f"{n}) Go. {BODY} {BODY}" for n in range(1, 9)], [f"{n}) Go." for n in range(1, 6)]),
        (
            ["Do so. 1. Oil it. Well. 2. Dust it. 3. Hide it. Go."],
            ["1. Oil it.", "2. Dust it.", "3. Hide it."],
        ),
        (["Step 1: Oil", "Step 2: Dust", "Step 3: Cover"], ["Step 1: Oil", "Step 2: Dust", "Step 3: Cover"]),
        (["1.5 million left.", "2.5 million came.", "3:30 was late."], []),
        (["1. Oil", BODY, "4. Dust", BODY, "9. Cover"], []),
        ([], []),
    ],
)
def test_find_numbered_items(paragraphs, items):
    article = make_article(*paragraphs)
    assert [article.get_source_text(span) for span in find_numbered_items(article)] == items


def test_find_headings_skips_captions_and_notices():
    article = make_article(
        BODY, "Oil", "Photo: Getty", BODY, "Advertisement", BODY, "Dust", BODY, "Cover", BODY
    )
    assert [article.get_source_text(span) for span in find_headings(article)] == ["Oil", "Dust", "Cover"]
    story = make_article(BODY, "It broke.", BODY, "She left.", BODY, "He came.", BODY)
    assert (len(find_headings(story)), len(find_headings(story, allow_periods=True))) == (0, 3)
