from functools import partial

import pytest

from tests.crawler import support
from tests.crawler.mock_server import MockServer, MockSite, MockWayback
from tvtropes_crawler import settings
from tvtropes_crawler.sources import site as site_source
from tvtropes_crawler.sources import wayback


@pytest.fixture(autouse=True)
def _disable_proxy_and_waits(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(site_source, "MIN_BACKOFF_UNIT", 0.001)
    monkeypatch.setattr("os.fsync", lambda _: None)  # observable only after a power failure


@pytest.fixture
def site():
    with MockSite() as server:
        yield server


@pytest.fixture
def wayback_server(monkeypatch):
    for name in ("QUERY_INTERVAL", "INITIAL_BACKOFF", "RATE_LIMIT_BACKOFF"):
        monkeypatch.setattr(wayback, name, 0)
    monkeypatch.setattr(settings, "MIN_WAYBACK_DELAY", 0)
    with MockWayback() as server:
        yield server


@pytest.fixture
def other_server():
    """A second loopback server that links point to. The crawler must send it no request."""
    with MockServer() as server:
        yield server


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def crawl_site(site, archive):
    """Run the `crawl` command against `site` with the given options, and return click's result."""
    return partial(support.run_crawl_command, site, archive)


@pytest.fixture
def crawl_wayback(wayback_server, archive):
    """Run the `crawl` command against `wayback_server` with the given options, and return click's result."""
    return partial(support.run_crawl_command, wayback_server, archive, "--source", "wayback")
