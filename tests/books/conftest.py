import pytest

from tvtropes_books import load
from tvtropes_books.build import SAMPLE, Settings, build


@pytest.fixture(scope="session")
def sample_dataset(tmp_path_factory):
    out = tmp_path_factory.mktemp("sample")
    build([SAMPLE], out, Settings(workers=1))
    return out


@pytest.fixture
def build_dataset(tmp_path):
    """Save files, build from them, and return the report with each split's entries under "entries"."""

    def build_from_files(files, **settings):
        for name, content in files.items():
            path = tmp_path / "pages" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        report = build([tmp_path / "pages"], tmp_path / "data", Settings(workers=1, **settings))
        entries = {split: list(load(tmp_path / "data" / f"{split}.parquet")) for split in report["splits"]}
        return report | {"entries": entries, "all": [entry for split in entries.values() for entry in split]}

    return build_from_files
