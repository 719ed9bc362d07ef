"""Servers on loopback that stand in for GitHub's API and for a service that takes notices."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def json_server(answer):
    """Yield the port of a server that replies to each posted JSON value with `answer(value)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(answer(posted)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
            thread.join()


class GitHub:
    """As much of the GraphQL API as `gh pr list`, `create` and `edit` use."""

    HOST = "github.localhost"
    """The one host to which gh speaks plain HTTP. Its requests reach the server as its proxy."""

    def __init__(self):
        self.pulls = []

    def env(self, port):
        proxy = f"http://127.0.0.1:{port}"
        return {
            "HTTP_PROXY": proxy,
            "HTTPS_PROXY": proxy,
            "GH_HOST": self.HOST,
            "GH_REPO": f"{self.HOST}/ada/shop",
            "GH_TOKEN": "fake",
            "GH_TELEMETRY": "false",
            "DO_NOT_TRACK": "1",
            "GH_NO_UPDATE_NOTIFIER": "1",
        }

    def __call__(self, request):
        name = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
        return {"data": self._answer(name, request.get("variables") or {})}

    def _answer(self, name, given):
        if name == "RepositoryInfo":
            found = {
                "id": "R",
                "name": "shop",
                "owner": {"login": "ada"},
                "viewerPermission": "WRITE",
            }
            return {"repository": found | {"defaultBranchRef": {"name": "main"}}}
        if name in ("PullRequestList", "PullRequestForBranch"):
            head = given.get("headBranch") or given["headRefName"]
            nodes = [pull for pull in self.pulls if pull["headRefName"] == head]
            return {"repository": {"pullRequests": {"nodes": nodes, "totalCount": len(nodes)}}}
        if name == "PullRequestByNumber":
            return {"repository": {"pullRequest": self.pulls[given["pr_number"] - 1]}}
        if name == "PullRequestCreate":
            number = len(self.pulls) + 1
            url = f"http://{self.HOST}/ada/shop/pull/{number}"
            own = {"id": str(number), "number": number, "url": url, "state": "OPEN"}
            self.pulls.append(given["input"] | own)
            return {"createPullRequest": {"pullRequest": {"id": str(number), "url": url}}}
        if name == "PullRequestUpdate":
            self.pulls[int(given["input"]["pullRequestId"]) - 1] |= given["input"]
            return {"updatePullRequest": {"__typename": "UpdatePullRequestPayload"}}
        return {}
