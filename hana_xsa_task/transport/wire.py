"""One request and its reply, within limits of time and size."""

import ssl
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import requests
from requests.utils import get_environ_proxies, select_proxy

from ..model.errors import Failure, Unavailable
from ..output.redaction import Secrets
from ..output.text import ref, span
from ..settings.values import is_loopback
from ..timing.timer import Interrupted, Overdue, Timer
from . import tls
from .failures import TooLarge
from .session import Exchange, Session

REPLY_LIMIT = 64 * 1024 * 1024


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]  # Names are in lower case.
    body: bytes | bytearray


class Wire:
    """The line to the server at `url`. `context` is called when TLS is first needed."""

    def __init__(
        self,
        url: str,
        context: Callable[[], ssl.SSLContext],
        timeout: float,
        timer: Timer,
        secrets: Secrets,
    ) -> None:
        self.url = url
        self.host = urlsplit(url).netloc
        self.timer = timer
        self.timeout = timeout
        self._session = Session(context)
        self._proxy = ""
        if proxy := _proxy_for(url):
            self._session.proxies = {"all": proxy}
            login, _, self._proxy = proxy.partition("://")[2].rstrip("/").rpartition("@")
            secrets.add(unquote(login.partition(":")[2]))
            secrets.add(unquote(login) if ":" in login else "")

    def send(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Reply:
        exchange = Exchange()

        def converse() -> Reply:
            exchange.adopt()
            with self._session.request(
                method, self.url + path, headers=headers, data=body, stream=True,
                timeout=self.timeout + 1,
            ) as response:  # fmt: skip
                return self._receive(response)

        try:
            return self.timer.call(converse, self.timeout)
        except BaseException as error:
            exchange.call_off()
            if isinstance(error, Overdue | requests.RequestException):
                raise self._explain(error, exchange.sent) from None
            if isinstance(error, Interrupted):
                error.unclear = exchange.sent
            raise

    def close(self) -> None:
        self._session.close()

    def _receive(self, response: requests.Response) -> Reply:
        body = bytearray()
        for chunk in response.iter_content(256 * 1024):
            body += chunk
            if len(body) > REPLY_LIMIT:
                raise TooLarge(
                    f"{self.host} sent a reply larger than {REPLY_LIMIT >> 20} MiB.",
                    "Prune the job's old schedules, or have the job log less.",
                    unclear=True,
                )
        headers = {name.lower(): value for name, value in response.headers.items()}
        return Reply(response.status_code, headers, body)

    def _explain(self, error: Exception, sent: bool) -> Failure:
        # Only the root cause is quoted: the errors around it hold the URL and its parameters.
        *_, root = causes = list(_causes(error))
        for cause in causes:
            if isinstance(cause, ssl.SSLCertVerificationError):
                return tls.rejection(self.host, cause)
        if isinstance(error, Overdue):
            why = f"timed out after {span(self.timeout)}"
        else:
            why = getattr(root, "strerror", None) or type(root).__name__
        if sent:
            return Unavailable(
                f"{self.host} gave no complete reply ({why}).",
                f"Check {ref('base_url')} (http or https) and the scheduler; "
                f"if it is slow, raise {ref('request_timeout')}.",
                unclear=True,
            )
        if self._proxy:
            return Unavailable(
                f"Cannot reach {self.host} through the proxy {self._proxy} ({why}).",
                "Check HTTPS_PROXY and HTTP_PROXY, or add the host to NO_PROXY.",
            )
        if getattr(root, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            advice = f"Check the port in {ref('base_url')}."
            return Failure(f"{self.host} does not speak TLS.", advice)
        return Unavailable(
            f"Cannot connect to {self.host} ({why}).",
            f"Check {ref('base_url')}, the network, and that the scheduler is running.",
        )


def _proxy_for(url: str) -> str | None:
    proxy = select_proxy(url, get_environ_proxies(url))
    if not proxy:
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    # Plain HTTP is allowed to loopback because it stays on this machine. Keep it there.
    return None if is_loopback(url) and not is_loopback(proxy) else proxy


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
