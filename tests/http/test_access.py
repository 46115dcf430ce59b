import logging
import socket

import pytest

from ruletide import Miner, OptionError, RuletideError
from ruletide.service.http import serve
from ruletide.service.http.address import parse_listen_address
from ruletide.service.http.in_memory import InMemoryRunner

TOKEN = "open-sesame"
PRIVATE = [
    *("/snapshot", "/snapshots", "/snapshots/1", "/recommend?item=a", "/stats", "/healthz"),
    *("/metrics", "/dashboard/outline", "/dashboard/rules/1", "/dashboard/history"),
    "/trend",
    "/schema/openapi.json",
]


@pytest.mark.parametrize("address", ["0.0.0.0:80", "[::]:80", "192.0.2.1:80", "shop.example:80"])
def test_only_loopback_is_served_without_a_token(address, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it tried to bind"))
    with pytest.raises(OptionError, match="needs a token"), serve(InMemoryRunner(Miner()), address):
        pass
    assert parse_listen_address(address, TOKEN)[1] == 80


@pytest.mark.parametrize(
    ("address", "host"),
    [("80", "127.0.0.1"), (":80", "127.0.0.1"), ("localhost:80", "localhost"), ("[::1]:80", "::1")],
)
def test_addresses(address, host):
    assert parse_listen_address(address, None) == (host, 80)


@pytest.mark.parametrize("address", ["", "localhost", "70000", "http://localhost:80", "::1:80"])
def test_a_bad_address_is_explained(address):
    with pytest.raises(OptionError, match="HOST:PORT"):
        parse_listen_address(address, None)


@pytest.mark.parametrize("token", ["", " ", "two words", "clé"])
def test_a_token_that_no_header_could_carry_is_refused(token):
    with pytest.raises(OptionError, match="the HTTP token is"):
        parse_listen_address("80", token)


def test_a_taken_port_is_an_error_and_a_port_is_freed():
    runner = InMemoryRunner(Miner())
    with serve(runner, "0") as url:
        address = url.removeprefix("http://")
        with (
            pytest.raises(RuletideError, match=r"can't serve HTTP.*in use"),
            serve(runner, address),
        ):
            pass
    with serve(runner, address) as again:
        assert again == url


def test_all_data_needs_the_token_which_is_never_logged(start, caplog):
    caplog.set_level(logging.DEBUG)
    client = start(Miner(min_count=1), [["secret-sauce", "chips"]], token=TOKEN)
    for path in PRIVATE:
        assert client.get(path).status == 401, path
        assert client.get(path, Authorization=f"Bearer {TOKEN}").status != 401, path
    for wrong in f"Bearer {TOKEN}x", f"Basic {TOKEN}", TOKEN, "Bearer", "Bearer clé":
        answer = client.get("/snapshot", Authorization=wrong)
        assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert client.get(f"/snapshot?token={TOKEN}").status == 401
    assert client.get("/stats", Authorization=f"bearer {TOKEN}", Host="shop.example").status == 200
    page = client.get("/")
    assert page.status == 200
    assert "secret-sauce" not in page.text
    assert TOKEN not in page.text + caplog.text


@pytest.mark.parametrize("host", ["shop.example", "127.0.0.1.shop.example:80", "localhost.x", ""])
def test_with_no_token_another_host_name_is_refused(cafe, host):
    assert {cafe.get(path, Host=host).status for path in PRIVATE} == {403}


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9000", "127.0.0.1:9000", "[::1]:9000"])
def test_loopback_is_served_under_any_of_its_names(cafe, host):
    assert cafe.get("/stats", Host=host).status == 200


def test_another_sites_page_cannot_set_off_a_query(cafe):
    assert cafe.get("/snapshot", Sec_Fetch_Site="cross-site").status == 403
    assert cafe.get("/snapshot", Sec_Fetch_Site="same-origin").status == 200


def test_only_liveness_is_told_without_the_token(start):
    client = start(Miner(), token=TOKEN)
    answer = client.get("/livez", Host="192.0.2.1:8000")
    assert (answer.status, answer.json) == (200, {"alive": True})
    assert client.get("/healthz", "HEAD").status == 401
