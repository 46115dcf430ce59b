"""The page over real brokers and a real cluster: their sales show, and so do their outages."""

from contextlib import ExitStack, closing

import pytest
from kafka_kit import MockKafka
from page_kit import enter, view
from playwright.sync_api import expect
from service_kit import MARCH, Rabbit, client_library, running, sale

from ruletide import ClusterRunner, Runner, Tumbling
from ruletide.model.tuning import tuning

OPTIONS = {"window": Tumbling("1h", grace=0), "changes": True, "findings": True}
PAIRS = ("scone", "jam"), ("soup", "bread"), ("soup", "bread")


def hours(*numbers, stores=("north",)):
    """200 sales an hour in each store. A third have that hour's pair."""
    return [
        sale(
            f"{hour} {at} {store}",
            *((f"drink {at % 7}", f"cake {at % 5}") if at % 3 else PAIRS[hour]),
            *[f"store={store}"] * (len(stores) > 1),
            *["kipper"] * (store == "south" and at % 2),
            time=MARCH + 3600 * hour + at,
        )
        for hour in numbers
        for at in range(200)
        for store in stores
    ]


@pytest.fixture
def stack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tuning, "max_retry_wait_s", 0.2)
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def mock(stack):
    return stack.enter_context(closing(MockKafka()))


@pytest.fixture
def watch(server, stack):
    def watch(runner):
        stack.enter_context(running(server.start(runner)))
        server.open()

    return watch


def expect_bundle(page, item):
    view(page, "Overview")
    expect(page.locator("#findings-bundle tbody tr").first).to_contain_text(item)


def expect_live(page, n_sales):
    view(page, "Stream")
    expect(page.locator("#stream")).to_contain_text(f"events applied{n_sales:,}baskets")
    expect(page.locator("#stream")).to_contain_text("messages waiting0")
    expect(page.locator("#pulse")).to_have_text("Live")


def expect_outage(page):
    expect(page.locator("main > .notice").first).to_contain_text("sales")
    expect(page.locator("#pulse")).to_contain_text("problem")
    expect(page.locator("#stream")).to_contain_text("messages waitingunknown")
    expect(page.locator("#stream")).to_contain_text("behind the sourceunknown")


def test_kafka_goes_down_and_comes_back(page, mock, watch, monkeypatch):
    monkeypatch.setattr(tuning, "broker_timeout_s", 1)
    mock.publish("sales", hours(0, 1))
    watch(Runner(mock.address("sales"), **OPTIONS))
    expect_bundle(page, "scone")
    expect_live(page, 400)
    mock.call("broker_set_down", 1)
    expect_outage(page)
    mock.call("broker_set_up", 1)
    mock.publish("sales", hours(2))
    expect_live(page, 600)
    expect_bundle(page, "soup")


def test_rabbitmq_is_followed_until_it_stops(page, stack, watch, tmp_path):
    rabbit = stack.enter_context(closing(Rabbit(tmp_path)))
    rabbit.publish("sales", hours(0, 1))
    watch(Runner(rabbit.address("sales"), **OPTIONS))
    expect_bundle(page, "scone")
    rabbit.publish("sales", hours(2))
    expect_bundle(page, "soup")
    expect(page.locator("#news")).to_contain_text("soup")
    expect_live(page, 600)
    rabbit.stop()
    expect_outage(page)


def test_a_cluster_without_changes_names_the_flag(page, stack, mock, watch):
    client_library("distributed", "dask")
    from ruletide.cluster.connection import connect

    mock.publish("sales", hours(0, 1))
    client = stack.enter_context(connect(1))
    watch(ClusterRunner(mock.address("sales"), cluster=client, window=OPTIONS["window"]))
    expect(page.locator("main > .notice").first).to_contain_text("not window 1: a cluster keeps")
    expect(page.locator("#news .empty")).to_contain_text("start with --changes")
    view(page, "Cart")
    enter(page, "#cart-item", "scone")
    expect(page.locator("#offers li").first).to_contain_text("jam")


def test_each_view_of_a_cluster(page, stack, mock, watch):
    client_library("distributed", "dask")
    from ruletide.cluster.connection import connect

    mock.publish("sales", hours(0, 1, 2, stores=("north", "south")))
    client = stack.enter_context(connect(1))
    watch(ClusterRunner(mock.address("sales"), cluster=client, shards=2, by="store", **OPTIONS))
    expect_live(page, 1200)
    page.select_option("#group", "south")
    expect_bundle(page, "soup")
    expect(page.locator("#news")).to_contain_text("soup")
    expect(page.locator("#differences")).to_contain_text("kipper")
    view(page, "Rules")
    expect(page.locator("#rules tbody")).to_contain_text("bread")
    view(page, "Cart")
    enter(page, "#cart-item", "soup")
    expect(page.locator("#offers li").first).to_contain_text("bread")
    enter(page, "#product", "bread")
    expect(page.locator("h2.product")).to_have_text("bread")
    expect(page.locator("#findings-bundle")).to_contain_text("soup")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    expect(page.locator("#pulse")).to_have_text("Live")
