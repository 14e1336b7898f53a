import pytest

from tvtropes_crawler.http.robots import RobotsRules

PAGE_PATH = "/pmwiki/pmwiki.php/Literature/Emma"


@pytest.mark.parametrize(
    "agent", ["tvtropes", "tv", "books", "tvtropes-", "tvtropes-books-pro", "*books", "tv*"]
)
def test_group_with_a_partial_product_token_is_ignored(agent):
    assert not RobotsRules(f"User-agent: {agent}\nAllow: /\n\nUser-agent: *\nDisallow: /").can_fetch(
        PAGE_PATH
    )
    robots = RobotsRules(f"User-agent: {agent}\nDisallow: /\nCrawl-delay: 9\n\nUser-agent: *\nCrawl-delay: 2")
    assert (robots.can_fetch(PAGE_PATH), robots.request_interval) == (True, 2)


@pytest.mark.parametrize(
    "agent",
    ["TVTropes-Books", "tvtropes-books/1.0", "tvtropes-books # research", "a\nUser-agent:tvtropes-books"],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_group_with_the_product_token_overrides_the_wildcard_group(agent, line_end):
    text = f"User-agent: *\nAllow: /\n\nUser-agent: {agent}\nDisallow: /pmwiki/"
    assert not RobotsRules(text.replace("\n", line_end)).can_fetch(PAGE_PATH)


def test_rules_after_an_empty_user_agent_are_ignored():
    assert RobotsRules("User-agent: *\nAllow: /a\nUser-agent:\nDisallow: /").can_fetch(PAGE_PATH)
