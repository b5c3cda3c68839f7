"""The envelope of OData's `$batch`. The mock takes one change set with one request."""

import re
from email import message_from_bytes
from http.client import responses

from .messages import Request, Response


def opened(batch: Request) -> Request | None:
    """Return the request inside the envelope, or None if the envelope is malformed."""
    header = f"Content-Type: {batch.headers.get('content-type')}\r\n\r\n".encode()
    parts = list(message_from_bytes(header + batch.body).walk())
    kinds = [part.get_content_type() for part in parts if not part.defects]
    if kinds != ["multipart/mixed", "multipart/mixed", "application/http"]:
        return None
    found = re.fullmatch(r"POST (\S+) HTTP/1\.1\r\n((?:.+\r\n)*)\r\n", str(parts[2].get_payload()))
    if not found:
        return None
    headers = {name.lower(): value for name, value in re.findall(r"(.+?): (.*)\r\n", found[2])}
    return Request("POST", batch.target.partition("$batch")[0] + found[1], headers)


def sealed(inner: Response) -> Response:
    """Put a response into the envelope. The batch is accepted even if the response is a failure."""
    fields = inner.headers | {"Content-Length": str(len(inner.body))}
    part = (
        "Content-Type: application/http\r\ncontent-transfer-encoding: binary\r\n\r\n"
        f"HTTP/1.1 {inner.status} {responses[inner.status]}\r\n"
        + "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        + f"\r\n{inner.body.decode('latin-1')}"
    )
    if inner.status < 400:
        part = f"Content-Type: multipart/mixed; boundary=E1\r\n\r\n--E1\r\n{part}\r\n--E1--\r\n"
    body = f"--E0\r\n{part}\r\n--E0--\r\n"
    return Response(202, body.encode("latin-1"), {"Content-Type": "multipart/mixed; boundary=E0"})
