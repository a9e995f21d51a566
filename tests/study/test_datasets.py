import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import bayesgp as bg

NAMES = bg.datasets.names()


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """Sends downloads to a loopback port that refuses connections, and caches them in a new folder."""
    monkeypatch.setenv("BAYESGP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr("bayesgp.study.datasets._HOST", f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


@pytest.fixture
def served(offline, monkeypatch):
    """A loopback server for the bytes that the test puts here, by data set; each can be fetched once."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = next(name for name in files if bg.datasets.describe(name)["url"].endswith(self.path))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(files.pop(name))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr("bayesgp.study.datasets._HOST", f"http://127.0.0.1:{server.server_port}")
        yield files
        server.shutdown()


def test_addresses_and_checksums_are_the_published_ones(data_dir):
    sources = pd.read_csv(data_dir / "upstream" / "sources.csv", index_col="name")
    assert sources.to_dict("index") == {
        name: {field: bg.datasets.describe(name)[field] for field in sources} for name in NAMES
    }


@pytest.mark.parametrize("name", NAMES)
def test_a_download_is_cached_and_equals_the_reference_table(name, served, data_dir):
    served[name] = (data_dir / "upstream" / f"{name}.raw").read_bytes()
    expected = pd.read_csv(data_dir / "uci" / f"{name}.csv")
    for folder in (None, None, data_dir / "upstream", data_dir / "uci"):
        X, y = bg.datasets.load(name, folder=folder)
        pd.testing.assert_frame_equal(pd.concat([X, y], axis=1), expected, check_exact=True)
    assert not served


def test_a_corrupt_download_is_refused_and_not_kept(served, tmp_path):
    served["servo"] = b"E,E,5,4,0.3\n"
    with pytest.raises(OSError, match="checksum is wrong"):
        bg.datasets.load("servo")
    assert not list((tmp_path / "cache").iterdir())


def test_offline_the_error_says_how_to_supply_the_file(offline):
    with pytest.raises(OSError, match=r"Could not download 'yacht'.*as yacht\.raw in a folder.*folder="):
        bg.datasets.load("yacht")


def test_a_folder_may_hold_the_file_under_its_published_name(offline, data_dir, tmp_path):
    shutil.copy(data_dir / "upstream" / "mpg.raw", tmp_path / "auto-mpg.data")
    assert bg.datasets.load("mpg", folder=tmp_path)[0].shape == (398, 7)


@pytest.mark.parametrize(
    ("file", "message"), [("other", "has no dat.raw"), ("dat.raw", "checksum"), ("dat.csv", "have 225 rows")]
)
def test_a_folder_without_the_right_file_is_refused(offline, tmp_path, file, message):
    (tmp_path / file).write_text("x1,x2,y\n1,2,3\n")
    with pytest.raises((ValueError, OSError), match=message):
        bg.datasets.load("dat", folder=tmp_path)


def test_credit_and_cautions():
    assert all(bg.datasets.describe(name)["creators"] for name in NAMES)
    assert "racist" in bg.datasets.describe("housing")["cautions"]
    with pytest.raises(ValueError, match="Did you mean 'yacht'"):
        bg.datasets.describe("yatch")
