"""Parse the access rules, request interval and content signals of a robots.txt file."""

import re

from protego import Protego

PRODUCT_TOKEN = "tvtropes-books"

_USER_AGENT_LINE = re.compile(r"^[ \t]*user[- ]?agent[ \t:]+(\*(?![^\s#])|[\w-]*)[^\n]*", re.I | re.M)
_SIGNAL_LINE = re.compile(r"^[ \t]*content-signal[ \t]*:([^#\r\n]*)", re.I | re.M)
_SIGNAL = re.compile(r"([a-z-]+)\s*=\s*(yes|no)\b")
_SIGNAL_DESCRIPTIONS = {
    "search": "building a search index",
    "ai-input": "using the pages as input to an AI model",
    "ai-train": "training or fine-tuning AI models",
}


def _normalize_user_agent_line(match: re.Match[str]) -> str:
    """Replace the token in `match` with a placeholder, unless it is exactly `PRODUCT_TOKEN` or `*`.

    RFC 9309 requires an exact match, but Protego would apply a group for "tvtropes" to this crawler.
    """
    return f"User-agent: {match[1] if match[1].lower() in (PRODUCT_TOKEN, '*') else 'another'}"


class RobotsRules:
    """The rules in the robots.txt `text` that apply to this crawler."""

    def __init__(self, text: str) -> None:
        self._text = "\n".join(text.splitlines())
        self._rules = Protego.parse(_USER_AGENT_LINE.sub(_normalize_user_agent_line, self._text))

    def can_fetch(self, url: str) -> bool:
        return self._rules.can_fetch(url, PRODUCT_TOKEN)

    @property
    def request_interval(self) -> float:
        """The minimum seconds between requests under Crawl-delay and Request-rate, or 0."""
        rate = self._rules.request_rate(PRODUCT_TOKEN)
        rate_interval = rate.seconds / rate.requests if rate and rate.requests else 0
        return max(self._rules.crawl_delay(PRODUCT_TOKEN) or 0, rate_interval)

    def describe_content_signals(self) -> list[str]:
        """Return a sentence for each distinct Content-Signal. Protego ignores those lines."""
        signals = _SIGNAL.findall(",".join(_SIGNAL_LINE.findall(self._text)).lower())
        return [
            f"The site {'allows' if value == 'yes' else 'does NOT allow'} "
            f"{_SIGNAL_DESCRIPTIONS.get(name, f'the use {name!r}')} (Content-Signal: {name}={value})."
            for name, value in dict.fromkeys(signals)
        ]
