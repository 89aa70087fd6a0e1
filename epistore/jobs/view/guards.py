"""Keeping other sites out. Any page in the user's browser can send requests to a port on loopback."""

import base64
import hashlib
import re

from aiohttp import web
from aiohttp.typedefs import Handler

MAX_BODY_BYTES = 1 << 16
_OWN_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?", re.IGNORECASE)  # a tunnel has any port
_POLICY = (
    "default-src 'none'; script-src {script}; style-src {style}; img-src 'self' blob: data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@web.middleware
async def refuse_other_sites(request: web.Request, handler: Handler) -> web.StreamResponse:
    host = request.headers.get("Host", "")
    if not _OWN_HOST.fullmatch(host):  # another site's name that resolves to this machine
        raise web.HTTPForbidden(text="This server answers only to localhost and 127.0.0.1.")
    is_own_origin = request.headers.get("Origin", f"http://{host}") == f"http://{host}"
    is_own_site = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    if not is_own_origin or not (is_own_site or request.path == "/"):  # a link to the page may be anywhere
        raise web.HTTPForbidden(text="This server answers only to its own page.")
    return await handler(request)


def response_headers(page: str) -> dict[str, str]:
    """What every response says. Only the script and the style that `page` itself has may run."""
    return {
        "Content-Security-Policy": _POLICY.format(
            script=_allowed(page, "script"), style=_allowed(page, "style")
        ),
        "Cross-Origin-Resource-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",  # the next dataset on this port has the same addresses
    }


def _allowed(page: str, tag: str) -> str:
    blocks = re.findall(rf"<{tag}\b[^>]*>(.*?)</{tag}>", page, re.DOTALL)
    digests = [base64.b64encode(hashlib.sha256(block.encode()).digest()).decode() for block in blocks]
    return " ".join(f"'sha256-{digest}'" for digest in digests)
