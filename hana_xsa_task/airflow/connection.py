"""An Airflow Connection as fields. They hold its secrets, and are never stored."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from ..model.errors import Invalid
from ..settings.fields import Connection, Fields, parse

_IN_EXTRA = {*Connection.model_fields, "job_user"} - {"as_json", "log_level"}


def fields_of(connection: Any, given: Mapping[str, Any]) -> Fields:
    """What the task has `given` beats the Connection's extra."""
    extra = connection.extra_dejson
    if connection.extra and not extra and connection.extra.strip() != "{}":
        raise Invalid(conn_id="its extra is not a JSON object")
    if unknown := sorted(extra.keys() - _IN_EXTRA):
        cause = f"its extra has {unknown[0]}, which is no field of a connection"
        raise Invalid(conn_id=f"{cause}; a service key goes under the name service_key")
    own = {"base_url": _url(connection), "user": connection.login, "password": connection.password}
    return parse(
        Fields, {name: value for name, value in own.items() if value} | extra | dict(given)
    )


def _url(connection: Any) -> str | None:
    """Airflow splits the port off a Connection that is given as a URI."""
    if not (host := (connection.host or "").strip()):
        return None
    parts = urlsplit(host if "://" in host else f"https://{host}")
    port = f":{connection.port}" if connection.port else ""
    return parts._replace(netloc=parts.netloc.removesuffix(port) + port).geturl()
