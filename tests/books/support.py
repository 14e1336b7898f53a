"""Archive builders and assertion helpers for the build's tests."""

import io
import tarfile
import zipfile

from click.testing import CliRunner
from warcio import StatusAndHeaders, WARCWriter

from tests.pages import create_page, format_entry, format_list
from tvtropes_books.cli import main

URL = "https://tvtropes.org/pmwiki/pmwiki.php/"


def create_warc(*records):
    """Return a WARC file of `records`, each (name, body, date) or (name, body, date, status, headers)."""
    file = io.BytesIO()
    writer = WARCWriter(file)
    for name, body, day, *status_and_headers in records:
        status, headers = status_and_headers or ("200 OK", {})
        body = body.encode() if isinstance(body, str) else body
        http = StatusAndHeaders(status, list(headers.items()), protocol="HTTP/1.1")
        dated = {"WARC-Date": f"{day}T12:00:00Z"}
        writer.write_record(
            writer.create_warc_record(
                name if "://" in name else URL + name,
                "response",
                io.BytesIO(body),
                len(body),
                http_headers=http,
                warc_headers_dict=dated,
            )
        )
    return file.getvalue()


def create_zip(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def create_tar(members, compression=""):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}") as archive:
        for name, content in members.items():
            content = content.encode() if isinstance(content, str) else content
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return file.getvalue()


def create_entry_page(text, name="Literature/Emma", **options):
    return create_page(name, format_list(format_entry(text)), **options)


def get_entry_texts(report):
    return [entry.sentences[0].text for entry in report["all"]]


def capture_build_warnings(directory, *options):
    """Return the standard error of `build` on the files that the `build_dataset` fixture saved."""
    arguments = [
        "build",
        str(directory / "pages"),
        "--out",
        str(directory / "data"),
        "--workers",
        "1",
        *options,
    ]
    return CliRunner().invoke(main, arguments).stderr
