import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kg.errors import KgError
from kg.load.download import Download, download

CONTENT = bytes(range(256)) * 2000


@pytest.fixture
def site():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(start := int(self.headers["Range"][6:-1]))
            body = CONTENT[start:] if server.ranges else CONTENT
            self.send_response(206 if server.ranges else 200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body[: server.most])

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.ranges, server.most = [], True, None
        server.file = Download(
            f"http://127.0.0.1:{server.server_port}/dump.gz", len(CONTENT), hashlib.sha256(CONTENT).hexdigest()
        )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_is_continued(site, tmp_path, ranges):
    site.most, site.ranges = 200_000, ranges
    with pytest.raises(KgError, match="rerun to continue"):
        download(site.file, tmp_path)
    assert not (tmp_path / "dump.gz").exists()
    site.most = None
    assert download(site.file, tmp_path).read_bytes() == download(site.file, tmp_path).read_bytes() == CONTENT
    assert len(site.asked) == 2
    assert site.asked[1] > 100_000


def test_wrong_bytes_are_thrown_away(site, tmp_path):
    with pytest.raises(KgError, match="SHA-256"):
        download(site.file._replace(sha256="0" * 64), tmp_path)
    assert not [file for file in tmp_path.iterdir() if file.suffix != ".lock"]
