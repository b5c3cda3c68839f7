"""OData's `$batch`, which carries a call in a request's body when it is too long for a URL."""

import re
from email import message_from_bytes

from ...transport.wire import Reply

HEADERS = {"Content-Type": "multipart/mixed; boundary=batch", "Accept": "multipart/mixed"}


def pack(call: str) -> str:
    """One POST, relative to the service's root. It is percent-encoded, so it holds no boundary."""
    lines = [
        "--batch",
        "Content-Type: multipart/mixed; boundary=changeset",
        "",
        "--changeset",
        "Content-Type: application/http",
        "Content-Transfer-Encoding: binary",
        "",
        f"POST {call} HTTP/1.1",
        "Accept: application/json",
        "Content-Type: application/json",
        "",
        "",
        "--changeset--",
        "",
        "--batch--",
        "",
    ]
    return "\r\n".join(lines)


def unpack(outer: Reply) -> Reply | None:
    """The reply to that POST. None unless there is exactly one."""
    head = f"Content-Type: {outer.headers.get('content-type', '')}\r\n\r\n".encode()
    parts = message_from_bytes(head + outer.body).walk()
    match [p.get_payload(decode=True) for p in parts if p.get_content_type() == "application/http"]:
        case [bytes(text)] if found := re.match(rb"HTTP/1\.\d (\d{3}).*\n((?:.+\n)*?)\r?\n", text):
            fields = message_from_bytes(found[2]).items()
            headers = {name.lower(): str(value) for name, value in fields}
            if "charset" not in headers.get("content-type", "").lower():
                headers["content-type"] = outer.headers.get("content-type", "")  # For its charset.
            return Reply(int(found[1]), headers, text[found.end() :])
    return None
