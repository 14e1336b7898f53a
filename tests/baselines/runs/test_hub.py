"""hf://owner/name, against a mock Hub server on the loopback interface."""

import hashlib
import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

from tvtropes_baselines.export.model import export_run
from tvtropes_baselines.prediction import Predictor
from tvtropes_baselines.runs.hub import resolve_run
from tvtropes_books import UserError

pytestmark = pytest.mark.slow
COMMIT = "c0ffee" * 6 + "1234"
CLICKBAIT = Path(__file__).parents[2] / "stored" / "format-1"


class Handler(BaseHTTPRequestHandler):
    """Serves each directory in `server.models` as the model of that name. Only GET and HEAD are supported."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requested_paths.append(path)
        owner, name, *segments = path.removeprefix("/api/models").strip("/").split("/")
        if (directory := self.server.models.get(f"{owner}/{name}")) is None:
            return self.send_body(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        if segments[1:2] not in ([], ["main"], ["v1"], [self.server.commit]):
            return self.send_body(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
        files = {
            p.relative_to(directory).as_posix(): p.read_bytes() for p in directory.rglob("*") if p.is_file()
        }
        etags = {file: hashlib.sha1(data).hexdigest() for file, data in files.items()}
        if segments[:1] == ["resolve"]:
            file = "/".join(segments[2:])
            if file in self.server.failing_files:
                return self.send_body(403, b"", {})
            return self.send_body(
                200, files[file], {"ETag": etags[file], "X-Repo-Commit": self.server.commit}
            )
        tree = [
            {"type": "file", "path": file, "size": len(files[file]), "oid": etags[file]} for file in files
        ]
        model_info = {
            "id": f"{owner}/{name}",
            "sha": self.server.commit,
            "siblings": [{"rfilename": file} for file in files],
        }
        return self.send_body(200, json.dumps(tree if segments[:1] == ["tree"] else model_info).encode(), {})

    do_HEAD = do_GET

    def send_body(self, status, body, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.models, server.requested_paths = {}, []
    server.commit, server.failing_files = COMMIT, set()
    url, resolve = f"http://127.0.0.1:{server.server_port}", socket.getaddrinfo

    def resolve_mock_server_only(host, port, *segments, **options):
        assert (host, port) == server.server_address
        return resolve(host, port, *segments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_mock_server_only)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    for name, value in {
        "ENDPOINT": url,
        "HF_HUB_ETAG_TIMEOUT": constants.DEFAULT_ETAG_TIMEOUT,
        "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def test_export_on_the_hub_predicts_like_its_run_and_then_works_offline(hub, tagger_run, monkeypatch):
    export_run(tagger_run, "export")
    hub.models["ann/tagger"] = Path("export")
    expected = Predictor.load(tagger_run).predict("ann dies today.")
    assert Predictor.load("hf://ann/tagger@v1").predict("ann dies today.") == expected
    hub.requested_paths.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Predictor.load("hf://ann/tagger@v1").predict("ann dies today.") == expected
    assert not hub.requested_paths


def test_failed_update_leaves_the_cached_revision_usable(hub, monkeypatch, caplog):
    def publish_version(version):
        hub.commit = version * 40
        for name in ("settings.json", "weights.safetensors"):
            Path("run", name).write_text(version + name)

    def read_version(uri="hf://ann/run"):
        return (resolve_run(uri) / "weights.safetensors").read_text()[0]

    Path("run").mkdir()
    hub.models["ann/run"] = Path("run")
    publish_version("1")
    assert read_version() == "1"

    publish_version("2")
    hub.failing_files = {"weights.safetensors"}
    assert read_version() == "1"
    assert "Using the cached commit 1111111" in caplog.text
    with pytest.raises(UserError, match="Cannot download"):
        read_version(f"hf://ann/run@{hub.commit}")
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        assert read_version() == "1"

    hub.failing_files = set()
    assert read_version() == "2"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read_version() == "2"


def test_every_command_takes_a_run_from_the_hub(hub, cli, tagger_run, linear_run, entries):
    hub.models |= {
        "ann/tagger": tagger_run,
        "bob/linear": linear_run,
        "cid/bait": CLICKBAIT / "runs/clickbait",
    }
    Path("text.txt").write_text("ann dies today.")
    tagger, linear, data = "hf://ann/tagger", "hf://bob/linear", ("--data", entries)
    short_training = (*data, "--epochs", 1, "--limit", 20)
    for command in [
        ("predict", tagger, "text.txt"),
        ("export", tagger),
        ("analyze", linear, *data, "--no-entities"),
        ("blend", tagger, linear, *data),
        ("baseline", "tagger", "--from", tagger, "--teacher", tagger, *short_training),
        ("pretrain", "--from", tagger, *short_training),
        ("clickbait", "predict", "hf://cid/bait", CLICKBAIT / "posts.jsonl"),
    ]:
        result = cli(*command)
        assert result.exit_code == 0, result.output
    assert Path("exports/tagger/README.md").exists() and Path("analysis.html").exists()
    rows = json.loads(cli("evaluate", tagger, linear, *data, "--json").stdout)["rows"]
    assert [row["name"] for row in rows] == ["tagger", "linear"]


def test_missing_local_directory_is_not_requested_from_the_hub(hub, cli, linear_run):
    hub.models["runs/linear"] = linear_run
    assert "not a run directory" in cli("predict", "runs/linear").stderr
    assert not hub.requested_paths


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf://linear", "is named hf://owner/name"),
        ("hf://bob/absent", "Cannot download hf://bob/absent"),
        ("hf://bob/other@v2", "Cannot download hf://bob/other@v2"),
        ("hf://bob/other", "hf://bob/other: not a run"),
    ],
)
def test_invalid_name_is_reported_and_no_weights_are_fetched(name, message, hub, cli, tagger_run):
    hub.models["bob/other"] = shutil.copytree(tagger_run / "encoder", Path("other"))
    assert message in cli("predict", name).stderr
    assert not any("/resolve/" in path for path in hub.requested_paths)
