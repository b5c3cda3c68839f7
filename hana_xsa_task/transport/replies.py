"""What a reply means: its JSON, its time, or the failure that it stands for."""

import json
import re
from datetime import timezone
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Any

from ..model.errors import Failure, Unavailable
from ..output.redaction import Secrets
from ..output.text import excerpt, ref, span
from ..settings.data import Number
from .failures import Refused
from .wire import Reply


def document(reply: Reply) -> Any:
    """The reply's JSON, or None if it is something else. A stray byte in a log spoils nothing."""
    try:
        return json.loads(reply.body.decode("utf-8-sig", "replace"), parse_float=Number)
    except (ValueError, RecursionError):
        return None


def http_date(text: str | None) -> float | None:
    try:
        moment = parsedate_to_datetime(text or "")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def asks_to_wait(reply: Reply) -> bool:
    """Whether a rate limit turned the request away before anything was done."""
    return reply.status == 429 or (reply.status == 503 and "retry-after" in reply.headers)


def failure(reply: Reply, host: str, secrets: Secrets, *, known: bool) -> Failure:
    """The meaning of a status other than 2xx. `known`: this address has worked before."""
    status = f"{reply.status}, {responses.get(reply.status, 'Unknown Status')}"
    if reply.status < 400:
        target = re.sub(
            r"[?#].*|(?<=//)[^/]*@", "", secrets.hide(reply.headers.get("location", ""))
        )
        return Failure(
            f"{status}: {host} redirects to {excerpt(target, 200) or 'nowhere'}.",
            f"Redirects are not followed. If that is the scheduler, give it as {ref('base_url')}.",
            unclear=True,
        )
    body = document(reply)
    # JSON is written anew, because a server's own escapes could disguise a secret.
    whole = reply.body[:65536].decode(errors="replace") if body is None else json.dumps(body)
    code, words = _error(body) or ("", whole)
    words = secrets.hide(words)
    said = excerpt(re.sub(r"<[^<>]*>", " ", words) if body is None else words, 300).rstrip(".")
    what = f"{status}: {host} answered" + (f' "{said}".' if said else " with no explanation.")
    # A platform's router answers 404, not in JSON, while the application behind it restarts.
    restarting = known and reply.status == 404 and body is None
    if reply.status >= 500 or reply.status in (408, 429) or restarting:
        wait = _retry_after(reply)
        what += f" It asks to wait {span(wait)}." if wait else ""
        unavailable = Unavailable(
            what, "Check the scheduler's health.", unclear=not asks_to_wait(reply)
        )
        unavailable.status, unavailable.retry_after = reply.status, wait
        return unavailable
    advice = {
        403: "Check the user's authorisations.",
        404: f"Check {ref('base_url')}: it must be the address of the scheduler's API.",
        407: "Check the credentials in the proxy variables.",
    }
    # A status of some proxy's own invention proves nothing about the server behind it.
    refused = Refused(what, advice.get(reply.status, ""), unclear=reply.status not in responses)
    refused.status, refused.code, refused.said = reply.status, code, said
    refused.headers = reply.headers
    return refused


def _error(body: Any) -> tuple[str, str] | None:
    """The code and the words of an error, as SAP's REST, OData and OAuth services shape it."""
    match body:
        case {"error": {"code": code, "message": {"value": str(words)}}}:
            return str(code), words
        case {"message": str(words)} | {"error_description": str(words)}:
            return "", words
    return None


def _retry_after(reply: Reply) -> float:
    value = reply.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value):
        return float(value)
    until, now = http_date(value), http_date(reply.headers.get("date"))
    return max(0, until - now) if until and now else 0
