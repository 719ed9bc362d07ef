"""The page, and the JSON API beneath it.

Serving    `server` listens, `guard` admits, and `app` is the table of `routes`
Answering  each `endpoint` is given the `site`, and its result goes through `replies`; `openapi`
           describes them all
Following  `watch` keeps up with a run, and `graph` makes boxes of it; `diffs` shows its changes;
           `static` is the page
"""

from elsabro.web.server import Server, serving

__all__ = ["Server", "serving"]
