"""A Hugging Face hub on loopback that can be told to misbehave."""

import hashlib
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: dict

    @property
    def file(self):
        return self.path.rpartition("/")[2]


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes = b""
    cut_at: int | None = None  # the connection drops after this many bytes
    stalls: bool = False  # and before it drops, it waits for the end of the test


def etag(name, content):
    if name.endswith(".json"):
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    return hashlib.sha256(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        hub = self.server
        request = Request(self.command, self.path, dict(self.headers))
        hub.requests.append(request)
        reply = hub.answer(request)
        fault = hub.faults.get((request.method, request.file))
        if fault:
            reply = fault.pop(0)(reply) or reply
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if request.method == "GET":
            self.wfile.write(reply.body[: reply.cut_at])
        if reply.stalls:
            hub.closing.wait()
        self.close_connection = reply.cut_at is not None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class MockHub(ThreadingHTTPServer):
    """Serves `files` as every repository. `faults[method, file]` lists functions, each of which
    changes or replaces one reply. With `storage`, weights are redirected to that URL."""

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.commit = files, "a" * 40
        self.requests, self.faults, self.storage = [], {}, None
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client may hang up."""

    def answer(self, request):
        content = self.files.get(request.file)
        if content is None:
            return Reply(404, {"X-Error-Code": "EntryNotFound"})
        tag, headers = f'"{etag(request.file, content)}"', {"X-Repo-Commit": self.commit}
        if self.storage and request.file.endswith(".safetensors") and "/resolve/" in request.path:
            location = f"{self.storage}/stored/{request.file}"
            linked = {"X-Linked-Etag": tag, "X-Linked-Size": len(content), "ETag": '"redirect"'}
            return Reply(302, {**headers, **linked, "Location": location}, b"Found")
        if "Range" not in request.headers:
            return Reply(200, {**headers, "ETag": f"W/{tag}"}, content)
        start = int(request.headers["Range"].removeprefix("bytes=").rstrip("-"))
        part = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return Reply(206, {**headers, "Content-Range": part}, content[start:])

    def downloads(self, file):
        return [each for each in self.requests if (each.method, each.file) == ("GET", file)]
