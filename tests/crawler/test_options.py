import pytest

from tvtropes_books import UserError
from tvtropes_crawler.crawl import Settings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--as-of", "2019"], "--as-of requires --source wayback"),
        (["--source", "wayback", "--as-of", "01/02/2019"], "'--as-of': '01/02/2019'"),
        (["--refresh-older-than", "3 months"], "'--refresh-older-than': '3 months'"),
        (["--limit", "0"], "--limit must be at least 1"),
        (["--delay", "nan"], "--delay must"),
        (["--delay", "-1"], "--delay must"),
        (["--timeout", "0"], "--timeout must"),
        (["--namespace", "Film&t=x"], "'Film&t=x'"),
        (["--titles", "no-such-file.txt"], "no-such-file.txt: "),
    ],
)
def test_invalid_option_is_rejected_before_any_request_or_write(site, crawl_site, archive, options, message):
    result = crawl_site(*options)
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert site.requests == []
    assert not archive.exists()


def test_base_url_must_be_a_server_url(site, crawl_site):
    for url in ("", site.url.removeprefix("http://"), f"{site.url}/pmwiki/pmwiki.php/Literature/Emma"):
        assert "--base-url must" in crawl_site("--base-url", url).stderr
    assert site.requests == []


# `Settings` only parses these URLs. No host is resolved or contacted.
@pytest.mark.parametrize(
    "server",
    [
        None,
        "https://wiki.invalid",
        "http://192.0.2.1",
        "http://127.0.0.1.invalid",
        "http://localhost.invalid",
    ],
)
def test_minimum_delay_applies_to_non_loopback_servers(server):
    with pytest.raises(UserError, match="--delay must be at least 1 s"):
        Settings(base_url=server, delay=0.99)
    assert Settings(base_url=server, delay=1).request_interval == 1
    assert Settings(base_url=server, delay=0, source="wayback").request_interval == 0.13


@pytest.mark.parametrize("server", ["http://127.0.0.1:8000", "http://LOCALHOST", "http://[::1]:8000/"])
def test_loopback_server_has_no_minimum_delay(server):
    assert Settings(base_url=server, delay=0).request_interval == 0
