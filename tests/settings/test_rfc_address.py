"""A base URL that begins with rfc:// is checked in full before anything is sent."""

from contextlib import suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hana_xsa_task.settings.rfc_address import RfcAddress
from hana_xsa_task.settings.values import address_of, parse_url

from ..rig import RFC, SM37

SERVER = "rfc://sap1?sap-client=100&sysnr=00"


@pytest.mark.parametrize(
    ("url", "name", "parameters"),
    [
        (" RFC://SAP1/?SysNr=00&sap-client=100& ", "sap1 instance 00", {"ashost": "sap1"}),
        ("rfc://ms?sap-client=100&sysid=PRD&group=BATCH", "ms system PRD", {"mshost": "ms"}),
        ("rfc://?sap-client=100&mshost=ms&msserv=3601", "ms port 3601", {"mshost": "ms"}),
        ("rfc://unused?sap-client=100&dest=PRD", "destination PRD", {"dest": "PRD"}),
        (
            "rfc://?sap-client=100&dest=SAPROUTER_1",
            "destination SAPROUTER_1",
            {"dest": "SAPROUTER_1"},
        ),
        (f"{SERVER}&gwhost=saprouter.example.com", "sap1 instance 00", {"ashost": "sap1"}),
    ],
)
def test_each_way_to_name_a_system(url, name, parameters):
    assert address_of(parse_url(url)) == f"{name} (client 100)"
    found = RfcAddress.parse(url).connection_parameters
    assert {key: found[key] for key in found.keys() & {"ashost", "mshost", "dest"}} == parameters


@pytest.mark.parametrize(
    ("url", "words"),
    [
        (f"{SERVER}&saproutr=/H/r", "the nearest is saprouter"),
        (f"{SERVER}&trace=3", "unknown key 'trace'"),
        (f"{SERVER}&passwd=hush", "a field of its own"),
        (f"{SERVER}&saprouter=/H/r/W/a&hush", "write an & in a password as %26"),
        (f"{SERVER}&saprouter=/H/r/W/a&hush1", "write an & in a password as %26"),
        (f"{SERVER}&snc_partnername=p:X;saprouter=/H/r/W/hush", "an & before each key"),
        (f"{SERVER}&snc_partnername=p:X;saprouter/H/r/W/hush", "an & before each key"),
        (f"{SERVER}&saprouter/H/r/W/hush", "not of the form KEY=VALUE"),
        (f"{SERVER}&snc_partnername=p:X?saprouter=/H/r/W/hush", "an & before each key"),
        (f"{SERVER}&saprouter=/H/r&snc_partername=p:X", "the nearest is snc_partnername"),
        (f"{SERVER}&sysnr=01", "sysnr twice"),
        (f"{SERVER}&dest=PRD", "exactly one of"),
        (f"{SERVER}&snc_qop=9", "not snc_partnername"),
        (f"{SERVER}&snc_partnername=", "is empty"),
        (f"{SERVER}&snc_partnername=p:a%00b", "invisible character"),
        ("rfc://sap1?sap-client=100", "exactly one of"),
        ("rfc://sap1?sap-client=100&sysnr=0", "two digits"),
        ("rfc://sap1?sysnr=00", "must name the SAP client"),
        ("rfc://sap1:3300?sap-client=100&sysnr=00", "a host with no port"),
        ("rfc://me:hush@sap1?sap-client=100&sysnr=00", "must not hold a user"),
        ("rfc://?sap-client=100&sysnr=00", "needs a host"),
        ("rfc://ms?sap-client=100&group=BATCH", "needs sysid or msserv"),
        (SERVER, "--insecure"),
        (f"{SERVER}&snc_partnername=p:CN=PRD&snc_qop=1", "--insecure"),
        ("rfc://localhost?sap-client=100&sysnr=00&saprouter=/H/router", "--insecure"),
        ("rfc://localhost?sap-client=100&sysnr=00&gwhost=sap1", "--insecure"),
        ("rfc://localhost?sap-client=100&sysid=PRD", "--insecure"),
        ("rfc://localhost?sap-client=100&dest=PRD", "--insecure"),
    ],
)
def test_a_bad_or_unencrypted_address_exits_20(xsa, url, words):
    ran = xsa(system=SM37).run("--base-url", url)
    assert (ran.code, words in ran.last, "hush" in ran.everything) == (20, True, False)


def test_only_classic_jobs_are_reached_over_rfc(xsa):
    ran = xsa(system=RFC).run("--system", "application-jobs")
    assert (ran.code, "only when --system is abap-jobs" in ran.last) == (20, True)


def test_a_stored_password_goes_only_to_the_system_that_it_is_for(xsa, vault):
    rig = xsa(system=RFC)
    url = rig.env["HANA_XSA_BASE_URL"]
    assert rig.cli("login").code == 0
    # A stored format: later releases must find the entry under this name.
    port = url.rpartition("=")[2]
    entry = f"hana-xsa-task:rfc://127.0.0.1?gwserv={port}&sap-client=100&sysnr=00"
    assert list(vault) == [(entry, rig.mock.user)]
    others = [f"{url}&sap-language=DE", url.replace("sysnr=00", "sysnr=01")]
    assert [rig.run("--base-url", each, HANA_XSA_PASSWORD="").code for each in others] == [0, 20]


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), st.text())
def test_a_value_survives_the_normal_form_and_no_text_is_a_crash(name, junk):
    url = parse_url(f"{SERVER}&snc_partnername={quote(name, safe='')}")
    assert (parse_url(url), RfcAddress.parse(url).query["snc_partnername"]) == (url, name)
    with suppress(ValueError):
        assert parse_url(normal := parse_url(SERVER + junk)) == normal
