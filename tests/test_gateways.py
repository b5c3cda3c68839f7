"""What stands between the task and the scheduler: gateways, routers, firewalls and proxies."""

import json
import math
import socket
import socketserver
import threading
from contextlib import contextmanager
from itertools import pairwise

import pytest
from requests.adapters import HTTPAdapter

from hana_xsa_task.mock import Fault, Quirks
from hana_xsa_task.mock.server import _Handler
from hana_xsa_task.transport import session

from .rig import CRON, JOB

PAGES = {
    "HTML": "<html><head><title>No</title></head><h1>Not Allowed</h1></html>",
    "JSON": '{"message": "Not Allowed"}',
}


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
@pytest.mark.parametrize("status", [400, 403, 405, 413])
def test_a_gateways_page_leaves_the_start_in_doubt_and_is_named(xsa, system, status, page):
    rig = xsa(system=system)
    rig.fault(on="start", status=status, body=page, headers={"Server": "nginx/1.22.1"})
    ran = rig.run()
    assert (ran.code, rig.actions.count("start")) == (22, 1)
    assert f'nginx/1.22.1 at {rig.mock.url[7:]} answered "Not Allowed"' in ran.last


def limit_rate(rig, monkeypatch, interval, status):
    """Turn away a request that follows the last accepted one too soon. Returns when each came."""
    server, arrivals, accepted = rig.mock._server, [], [-math.inf]
    usual = server.fault_for

    def fault_for(action, request):
        arrivals.append(now := rig.clock.now())
        if now - accepted[-1] < interval():
            return Fault(status=status)
        accepted.append(now)
        return usual(action, request)

    monkeypatch.setattr(server, "fault_for", fault_for)
    return arrivals


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("interval", [0.1, 1, 2.5])
def test_requests_are_spaced_for_a_limit_without_a_burst(over_http, monkeypatch, interval, status):
    rig = over_http()
    limit_rate(rig, monkeypatch, lambda: interval, status)
    assert (rig.run().code, len(rig.executions), rig.claims) == (0, 1, [])


def test_the_spacing_is_forgotten_after_a_quiet_while(xsa, monkeypatch):
    rig = xsa(schedules=[CRON | {"ran": [{"ago": 1, "duration": 2000}]}])
    arrivals = limit_rate(rig, monkeypatch, lambda: rig.clock.now() < 30, 429)
    assert rig.run().code == 0
    assert any(a == b > 1000 for a, b in pairwise(arrivals))


def test_a_cancel_withdraws_in_time_however_wide_the_spacing(over_http):
    rig = over_http(fire_delay=500)
    rig.fault(on="read", status=503, times=6)
    rig.cancel_after(200)
    assert "did not run" in rig.run().last
    assert rig.clock.now() < 205
    rig.clock.sleep(600)
    assert not rig.executions


def test_every_request_asks_not_to_be_cached(xsa, system):
    rig = xsa(system=system)
    assert rig.run().code == 0
    for _, request in rig.mock.requests:
        assert "no-cache" in request.headers["cache-control"]
        assert request.headers["pragma"] == "no-cache"


@pytest.mark.parametrize("form", ["bare", "page"])
def test_a_job_is_found_by_name_bare_or_on_a_page(xsa, form):
    rig = xsa(quirks=Quirks(job_by_name=form))
    assert [rig.run("--launch-id", "a").code for _ in range(2)] == [0, 0]
    assert len(rig.executions) == 1
    missing = rig.cli("run", "ledger.xsjb")
    assert (missing.code, JOB in missing.last) == (1, True)


@pytest.mark.parametrize("name", [JOB, "another"])
def test_a_page_without_the_job_or_its_schedules_does_not_hide_a_run(xsa, name):
    rig = xsa()
    assert rig.run("--launch-id", "a").code == 0
    with rig.mock.service.world() as world:
        page = {"results": [{"jobId": world.jobs[JOB].id, "name": name}]}
    rig.fault(on="list", body=json.dumps(page), times=None)
    assert (rig.run("--launch-id", "a").code, len(rig.executions)) == (0, 1)


@pytest.mark.parametrize("csrf", [False, True])
def test_the_job_scheduler_gets_a_csrf_token_only_if_it_asks(xsa, csrf):
    rig = xsa(quirks=Quirks(csrf=csrf), schedules=[CRON])
    assert (rig.run("--deactivate-recurring").code, len(rig.executions), rig.claims) == (0, 1, [])
    assert rig.actions.count("token") == csrf


def test_a_stale_csrf_token_is_replaced_once(xsa, system):
    rig = xsa(system=system, quirks=Quirks(csrf=True))
    rig.fault(on="start", call=rig.mock.revoke_tokens)
    assert (rig.run().code, len(rig.executions)) == (0, 1)
    rig.fault(on="start", call=rig.mock.revoke_tokens, times=None)
    rig.mock.requests.clear()
    assert (rig.run("--json").json["outcome"], rig.actions.count("start")) == ("not_started", 2)


@pytest.fixture
def firewall(monkeypatch):
    """`drop()` silences the connections so far: requests on them wait, and are counted."""

    class Firewall:
        def __init__(self):
            self.seen, self.dropped, self.swallowed = set(), set(), 0

        def drop(self):
            self.dropped |= self.seen

    def handle(handler):
        wall.seen.add(handler)
        if handler not in wall.dropped:
            return usual(handler)
        wall.swallowed += 1
        handler.server.pause(60)
        handler.close_connection = True
        return None

    wall, usual = Firewall(), _Handler.do_GET
    for method in ("GET", "POST", "PUT", "DELETE"):
        monkeypatch.setattr(_Handler, f"do_{method}", handle)
    return wall


def test_a_cancel_does_not_trust_the_old_connection(over_http, firewall):
    rig = over_http(fire_delay=100)
    rig.clock.after(20, lambda: (firewall.drop(), rig.cancel()))
    assert "did not run" in rig.run().last
    rig.clock.sleep(600)
    assert (rig.executions, firewall.swallowed) == ([], 0)


def test_a_connection_that_was_idle_for_long_is_not_reused(xsa, firewall):
    rig = xsa(runs=[{"duration": 1000}])
    rig.clock.after(500, firewall.drop)
    ran = rig.run("--poll-interval", "6m", "--min-poll-interval", "6m")
    assert (ran.code, firewall.swallowed) == (0, 0)


def test_a_start_counts_as_sent_if_the_library_bypasses_our_hook(xsa, system, monkeypatch):
    hook = "get_connection_with_tls_context"
    monkeypatch.setattr(session._Adapter, hook, getattr(HTTPAdapter, hook))
    rig = xsa(system=system)
    rig.fault(on="start", drop=True, takes_effect_after=9)
    assert (rig.run().code, rig.actions.count("start")) == (0, 1)


@contextmanager
def refusing_proxy(status):
    """Yields its URL, and the list of the requests that it has refused."""
    asked = []

    class Refuse(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(list(iter(self.rfile.readline, b"\r\n")))
            self.wfile.write(f"HTTP/1.1 {status} No\r\nContent-Length: 0\r\n\r\n".encode())
            self.connection.shutdown(socket.SHUT_WR)

    with socketserver.TCPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://agent:hush-hush@127.0.0.1:{server.server_address[1]}", asked
        server.shutdown()


@pytest.mark.parametrize(
    ("scheme", "status", "advice"),
    [("https", 407, "HTTPS_PROXY"), ("https", 403, "NO_PROXY"), ("http", 407, "HTTP_PROXY")],
)
def test_a_proxys_refusal_is_named_after_one_try(xsa, scheme, status, advice):
    rig = xsa()
    with refusing_proxy(status) as (proxy, asked):
        url = rig.mock.url.replace("http", scheme)
        ran = rig.run("--base-url", url, HTTPS_PROXY=proxy, HTTP_PROXY=proxy)
    assert (ran.code, len(asked), "hush" in ran.everything) == (1, 1, False)
    assert all(part in ran.last for part in (f"{status}, ", "the proxy 127.0.0.1", advice))


def test_a_proxy_that_cannot_reach_the_scheduler_is_tried_again(xsa):
    rig = xsa()
    with refusing_proxy(503) as (proxy, asked):
        ran = rig.run("--base-url", rig.mock.url.replace("http", "https"), HTTPS_PROXY=proxy)
    assert (len(asked) > 1, "503, Service Unavailable: the proxy" in ran.last) == (True, True)


def test_a_login_that_the_proxy_refuses_mid_launch_is_not_repeated(xsa):
    rig = xsa()
    rig.fault(on="start", status=407)
    assert (rig.run("--json").json["outcome"], rig.actions[-1]) == ("not_started", "start")
