"""The `tvtropes-books crawl` command."""

import logging
import re
import shlex
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import click

from tvtropes_books import UserError

logger = logging.getLogger(__name__)

_EXIT_PAGES_FAILED = 3
_EXIT_INTERRUPTED = 130
_TIME_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks", "": "days"}


def _parse_duration(text: str) -> timedelta:
    """Parse `text` as a number and a prefix of a unit's name, such as `30d`. The default unit is days."""
    match = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) ?([a-z]*)", text.strip().lower())
    if match is None or not _TIME_UNITS.get(match[2][:1], "?").startswith(match[2]):
        raise click.BadParameter(f"{text!r} is not a duration. Use a number and s, m, h, d or w, as in 30d.")
    return timedelta(**{_TIME_UNITS[match[2][:1]]: float(match[1])})


def _parse_date(text: str) -> date:
    """Parse `text` as an ISO 8601 date, or as a year, which means 31 December of that year."""
    try:
        return date.fromisoformat(f"{text}-12-31" if len(text) == 4 else text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a date. Use YYYY-MM-DD or YYYY.") from None


@click.command()
@click.option(
    "--archive",
    type=click.Path(file_okay=False, path_type=Path),
    default="archive",
    help="Directory to write WARC files to. An existing archive is resumed.",
)
@click.option("--namespace", default="Literature", help="Wiki namespace to crawl, such as Film.")
@click.option(
    "--titles",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Crawl only the works in this file: one title, page name or URL per line, or a CSV column.",
)
@click.option("--limit", type=int, metavar="N", help="Crawl only the first N works, with their subpages.")
@click.option("--characters", is_flag=True, help="Also fetch each work's character sheets.")
@click.option(
    "--source",
    type=click.Choice(["site", "wayback"], case_sensitive=False),
    default="site",
    help="Fetch pages from the live site or from the Wayback Machine.",
)
@click.option("--as-of", type=_parse_date, metavar="DATE", help="Ignore Wayback captures after this date.")
@click.option(
    "--refresh-older-than",
    type=_parse_duration,
    metavar="AGE",
    help="Refetch pages older than AGE, such as 30d, 12h or 90m. Earlier copies are kept.",
)
@click.option("--contact", default="", metavar="EMAIL_OR_URL", help="Your contact, sent in the User-Agent.")
@click.option(
    "--delay",
    type=float,
    metavar="SECONDS",
    help="Interval between requests.  [site: default 6, minimum 1; wayback: default and minimum 0.13]",
)
@click.option("--timeout", type=float, default=60, metavar="SECONDS", help="Timeout for a complete response.")
@click.option("--base-url", metavar="URL", help="Server to use instead of the source's default.")
def command(**options: Any) -> None:
    """Download TV Tropes' book pages into a WARC archive. Run it again to resume.

    A full crawl takes more than a day. Ask thestaff@tvtropes.org for permission first, and try --limit 10.

    Exit status: 0 completed, 1 aborted, 3 completed with failed pages, which the next run retries.
    """
    from tvtropes_crawler.crawl import CrawlReport, Settings, crawl

    settings, report = Settings(**options), CrawlReport()
    try:
        crawl(settings, report)
    except KeyboardInterrupt:
        logger.warning("\nInterrupted. Run the same command again to resume.")
        raise SystemExit(_EXIT_INTERRUPTED) from None
    finally:
        if report.work_count:
            click.echo(report.format_summary())
    if report.failed:
        raise SystemExit(_EXIT_PAGES_FAILED)
    if not (report.fetched or report.cached_count or report.deleted):
        raise UserError("None of the works could be archived.")
    as_of = f" --as-of {settings.as_of}" if settings.as_of else ""
    logger.info("Next: tvtropes-books build %s%s --out data/", shlex.quote(str(settings.archive)), as_of)
