"""Loopback HTTP servers that mock the site and the Wayback Machine, and their synthetic pages.

A responder is a function that takes the request handler and writes one response.
"""

import gzip
import socket
import struct
import sys
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, quote_plus, urlsplit

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSORS = {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstd.compress}
WIKI_PATH = "/pmwiki/pmwiki.php/"
PAGE_LIST_PATH = "/pmwiki/pagelist_having_pagetype_in_namespace.php?n={}&t=work&page={}"
NAMESPACE_INDEX_PATH = "/pmwiki/namespace_index.php?ns={}&page={}"
ROBOTS_TEXT = (
    "User-agent: *\nContent-Signal: search=yes,ai-train=no\nAllow: /\n\nUser-agent: GPTBot\nDisallow: /\n"
)
OUTAGE_HTML = "<html><head><title>Down for maintenance</title></head><body><h1>Back soon</h1></body></html>"
CHALLENGE_HTML = (
    "<html><head><title>Just a moment...</title></head><body><div id='challenge-error-text'>"
    "Enable JavaScript and cookies to continue</div><script>window._cf_chl_opt={}</script></body></html>"
)


def render_link(name, text=None, css_class="twikilink"):
    return f'<a class="{css_class}" href="{WIKI_PATH}{name}">{text or name.partition("/")[2]}</a>'


def render_document(article, name=None, sidebar=""):
    """Return the site's page template around the HTML `article`, with `name` as the canonical page name."""
    head = f'<link rel="canonical" href="https://tvtropes.org{WIKI_PATH}{name}">' if name else ""
    title = f'<h1 class="entry-title">{name.partition("/")[2]}</h1>' if name else ""
    return (
        f'<!DOCTYPE html><html><head><meta charset="utf-8"><title>TV Tropes</title>{head}</head><body>'
        f'{title}{sidebar}<div id="main-article">{article}</div></body></html>'
    )


def render_page(name, subpages=(), characters=None, spoiler="the cook"):
    """Return a work page with one entry, and links to `subpages` and the character sheet `characters`."""
    items = "".join(f"<li>{render_link(subpage)}</li>" for subpage in subpages)
    entry = f'<li>{render_link("Main/TheMole")}: In {name} it is <span class="spoiler">{spoiler}</span>.</li>'
    sidebar = render_link(characters, "Characters", "subpage-link") if characters else ""
    return render_document(f"<p>A book.</p><ul>{items}</ul><hr><ul>{entry}</ul>", name, sidebar)


def render_listing(urls, page_count):
    """Return a listing page that links `urls`, and declares `page_count` unless that is 0."""
    rows = "".join(f"<tr><td><a href='{url}'>A work</a></td></tr>" for url in urls)
    pagination = f'<nav class="pagination-box" data-total-pages="{page_count}"></nav>' if page_count else ""
    meta = f'<meta property="og:url" content="https://tvtropes.org{PAGE_LIST_PATH.partition("?")[0]}">'
    sidebar = meta + render_link("Literature/InTheSidebar")
    return render_document(f"<table>{rows}</table>{pagination}", sidebar=sidebar)


MISSING_HTML = render_document("<p>We don't have an article named Literature/Nothing, exactly.</p>")


def render_tool_page(name, script):
    """Return a login or history page at `script`. Like an article, it has `#main-article` and `name`."""
    namespace, title = name.split("/")
    return (
        f'<html><head><meta property="og:url" content="https://tvtropes.org/pmwiki/{script}"></head><body>'
        f'<input type="hidden" id="groupname-hidden" value="{namespace}">'
        f'<input type="hidden" id="title-hidden" value="{title}">'
        '<div id="main-article"><form>Sign in to see this.</form></div></body></html>'
    )


def make_response(body="", status=200, headers=()):
    """Return a responder that sends `body`, as HTML unless `headers` sets another Content-Type."""
    data = body.encode() if isinstance(body, str) else body
    headers = {"Content-Type": "text/html; charset=UTF-8", "Content-Length": len(data), **dict(headers)}

    def send_response(handler):
        handler.send_response(status)
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(data)

    return send_response


def make_redirect(location):
    return make_response(status=302, headers={"Location": location})


def make_raw_response(*chunks, interval=0):
    """Return a responder that sends `chunks` verbatim, `interval` seconds apart, and disconnects."""

    def send_chunks(handler):
        handler.close_connection = True
        for chunk in chunks:
            handler.wfile.write(chunk)
            time.sleep(interval)

    return send_chunks


def reset_connection(handler):
    """Respond with a TCP reset."""
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.close_connection = True
    handler.rfile.close()
    handler.connection.close()


class Request(NamedTuple):
    path: str
    received_at: float  # `time.monotonic()`
    headers: dict


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.requests.append(Request(self.path, time.monotonic(), dict(self.headers)))
        self.server.select_responder(self.path)(self)

    def log_message(self, *_):
        pass


class MockServer(ThreadingHTTPServer):
    """Logs `requests`, and selects a responder from `queued_responses`, `override` or `routes`, in order."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.routes = {}
        self.queued_responses = {}  # by path, a list of responders that are each used once
        self.override = lambda path: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.001,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError | ValueError):  # raised when either side disconnects
            super().handle_error(request, client_address)

    def select_responder(self, path):
        if self.queued_responses.get(path):
            return self.queued_responses[path].pop(0)
        return self.override(path) or self.routes.get(path) or self.make_default_response(path)

    def make_default_response(self, path):
        return make_response(MISSING_HTML, 404)

    def get_paths(self):
        return [request.path for request in self.requests]

    def count_page_requests(self):
        """Return the number of requests for each wiki page name."""
        return Counter(path.partition(WIKI_PATH)[2] for path in self.get_paths() if WIKI_PATH in path)


class MockSite(MockServer):
    def __init__(self):
        super().__init__()
        self.routes["/robots.txt"] = make_response(ROBOTS_TEXT, headers={"Content-Type": "text/plain"})

    def add_page(self, name, **options):
        self.routes[WIKI_PATH + name] = make_response(render_page(name, **options))

    def add_books(self, count):
        """Serve and list `count` books, and return their page names."""
        names = [f"Literature/Book{index}" for index in range(count)]
        for name in names:
            self.add_page(name)
        self.set_listing(names)
        return names

    def set_listing(
        self, names, page_size=500, template=PAGE_LIST_PATH, has_page_count=True, namespace="Literature"
    ):
        """Serve a listing of `names`, which are page names or URLs, at the paths of `template`."""
        batches = [names[start : start + page_size] for start in range(0, len(names), page_size)]
        for number, batch in enumerate(batches, start=1):
            # No test link points to a real host. The crawler may use only a link's path.
            urls = [name if ":" in name else f"{self.url}{WIKI_PATH}{name}" for name in batch]
            html = render_listing(urls, len(batches) if has_page_count else 0)
            self.routes[template.format(namespace, number)] = make_response(html)


class MockWayback(MockServer):
    def __init__(self):
        super().__init__()
        self.max_batch_size = 1000
        self.cdx_rows = []

    def add_capture(self, name, timestamp, body=None, status=200, headers=(), suffix="", encoding="gzip"):
        """Index and serve a capture of the page `name`, and return its replay path."""
        url = f"https://tvtropes.org{WIKI_PATH}{name}{suffix}"
        self.cdx_rows.append((f"org,tropes){WIKI_PATH}{name}{suffix}".lower(), timestamp, url, status))
        captured_at = datetime.strptime(timestamp, "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        html = render_page(name, spoiler=timestamp[:4]) if body is None else body
        headers = {
            "Memento-Datetime": format_datetime(captured_at, True),
            "Content-Encoding": encoding,
            **dict(headers),
        }
        path = f"/web/{timestamp}id_/{url}"
        self.routes[path] = make_response(COMPRESSORS[encoding](html.encode()), status, headers)
        return path

    def make_default_response(self, path):
        """Return a responder with one batch of `cdx_rows` if `path` is a CDX query, otherwise HTTP 404."""
        if not path.startswith("/cdx/search/cdx?"):
            return make_response("Not in the archive.", 404)
        query = {key: values[0] for key, values in parse_qs(urlsplit(path).query).items()}
        query_key = "org,tropes)" + query["url"].removeprefix("tvtropes.org").lower()
        rows = [
            f"{key} {timestamp} {url} text/html {status} DIGEST 1234\n"
            for key, timestamp, url, status in sorted(self.cdx_rows)
            if (key.startswith(query_key) if query["matchType"] == "prefix" else key == query_key)
            and timestamp <= query.get("to", "9")
        ]
        start = int(query.get("resumeKey", "from) 0").removeprefix("from) "))
        end = start + min(self.max_batch_size, int(query["limit"]))
        resume_key = f"\n{quote_plus(f'from) {end}')}\n" if end < len(rows) else ""
        return make_response("".join(rows[start:end]) + resume_key, headers={"Content-Type": "text/plain"})

    def get_cdx_requests(self):
        return [request for request in self.requests if request.path.startswith("/cdx")]

    def get_replay_requests(self):
        return [request for request in self.requests if request.path.startswith("/web")]
