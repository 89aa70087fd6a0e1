"""As much of the Hugging Face hub as datasets need, in memory and on loopback."""

import hashlib
import http.server
import json
import re
from urllib.parse import quote, unquote, urlsplit

_ROUTE = re.compile(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?")


class Hub(http.server.ThreadingHTTPServer):
    """`downloads` has the files that were sent whole, and `ranges` the file and the bytes of each part."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.refs, self.tokens = {}, {}, {}  # `tokens` has that of each gated dataset
        self.downloads, self.ranges, self.requests = [], [], 0

    def push(self, name, folder, branch="main"):
        """Makes a commit of a folder's files, and returns its hash."""
        paths = filter(lambda path: path.is_file(), sorted(folder.rglob("*")))
        files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        commit = _digest(f"{self.url} {len(self.commits)}".encode() + b"".join(files.values()))
        self.commits[commit] = files
        self.refs.setdefault(name, {}).update({branch: commit, commit: commit})
        return commit


def _digest(data):
    return hashlib.sha1(data).hexdigest()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.requests += 1
        if path.startswith("/cdn/"):
            _, _, commit, file = path.split("/", 3)
            return self._send_file(commit, unquote(file))
        if not (route := _ROUTE.fullmatch(path)) or route[1] not in hub.refs:
            return self._reply(404, headers={"X-Error-Code": "RepoNotFound"})
        name, kind, revision, file = (unquote(part or "") for part in route.groups())
        if (commit := hub.refs[name].get(revision or "main")) is None:
            return self._reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        files = hub.commits[commit]
        if kind == "tree":
            tree = [{"type": "file", "path": p, "size": len(d), "oid": _digest(d)} for p, d in files.items()]
            return self._reply(200, json.dumps(tree).encode())
        if kind != "resolve":
            return self._reply(200, json.dumps({"id": name, "sha": commit}).encode())
        if name in hub.tokens and self.headers["Authorization"] != f"Bearer {hub.tokens[name]}":
            return self._reply(403, headers={"X-Error-Code": "GatedRepo"})
        if file not in files:
            return self._reply(404, headers={"X-Error-Code": "EntryNotFound"})
        if self.headers["Range"]:  # as the hub does for large files
            return self._reply(302, headers={"Location": f"{hub.url}/cdn/{commit}/{quote(file)}"})
        return self._send_file(commit, file)

    do_HEAD = do_GET

    def _send_file(self, commit, file):
        data = self.server.commits[commit][file]
        headers = {"ETag": f'"{_digest(data)}"', "X-Repo-Commit": commit}
        if wanted := self.headers["Range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            self.server.ranges.append((file, last + 1 - first))
            return self._reply(206, data[first : last + 1], headers)
        if self.command == "GET":
            self.server.downloads.append(file)
        return self._reply(200, data, headers)

    def _reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
