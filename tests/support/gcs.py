"""As much of Google Cloud Storage's XML API as a store needs, in memory and on loopback."""

import contextlib
import http.server
import itertools
import json
import threading
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape


class Bucket(http.server.ThreadingHTTPServer):
    """`objects` has each key's bytes and generation. `faults` has, by key, a status or "short" for ranges."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.faults, self.ranges = {}, {}, []
        self.generations, self.lock = itertools.count(1), threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def put(self, key, data):
        self.objects[key] = data, next(self.generations)

    def upload(self, folder, prefix):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"gs://bucket/{prefix}"


class _Handler(http.server.BaseHTTPRequestHandler):
    @property
    def key(self):
        return unquote(urlsplit(self.path).path)[1:].partition("/")[2]

    def reply(self, status, body=b"", generation=0, headers=()):
        self.send_response(status)
        usual = {"Content-Length": len(body), "Last-Modified": self.date_time_string(0)}
        usual |= {"ETag": f'"tag-{generation}"', "x-goog-generation": generation}
        for name, value in (usual | dict(headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_PUT(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        with self.server.lock:
            _, generation = self.server.objects.get(self.key, (b"", 0))
            if int(self.headers.get("x-goog-if-generation-match", generation)) != generation:
                return self.reply(412)
            self.server.put(self.key, data)
            return self.reply(200, generation=self.server.objects[self.key][1])

    def do_DELETE(self):
        self.reply(204 if self.server.objects.pop(self.key, None) else 404)

    def do_GET(self):
        if not self.key:
            return self.send_listing(parse_qs(urlsplit(self.path).query).get("prefix", [""])[0])
        if self.key not in self.server.objects:
            return self.reply(404)
        data, generation = self.server.objects[self.key]
        if "Range" not in self.headers:
            return self.reply(200, data, generation)
        self.server.ranges.append(self.key)
        fault = self.server.faults.get(self.key)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        if isinstance(fault, int):
            return self.reply(fault, b"upstream status code: 416")
        if first >= len(data):
            return self.reply(416)
        part = data[first : last + 1]
        place = {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(data)}"}
        return self.reply(206, part[:-1] if fault == "short" else part, generation, place)

    def do_HEAD(self):
        self.do_GET()

    def send_listing(self, prefix):
        entries = [
            f"<Contents><Key>{escape(key)}</Key><Size>{len(data)}</Size><ETag>tag-{generation}</ETag>"
            "<LastModified>1970-01-01T00:00:00Z</LastModified></Contents>"
            for key, (data, generation) in sorted(self.server.objects.copy().items())
            if key.startswith(prefix)
        ]
        self.reply(200, f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def gcs_server():
    """Yields the bucket `bucket`, and the variables that lead there and nowhere else."""
    with Bucket() as bucket:
        threading.Thread(target=bucket.serve_forever, args=(0.02,)).start()
        key = {"gcs_base_url": bucket.url, "disable_oauth": True}
        key |= dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
        try:
            yield bucket, {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(key)}
        finally:
            bucket.shutdown()
