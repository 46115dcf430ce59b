"""A client that disconnects gives up its place among the queries."""

import socket
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from threading import Event

import pytest
from service_kit import wait_for

import ruletide
from ruletide.service.http import serve
from ruletide.service.http.in_memory import InMemoryRunner


class Slow:
    """An algorithm that runs until it is released, and may report its progress meanwhile."""

    name = "slow"

    def __init__(self, reports):
        self.reports, self.released, self.started, self.ended = reports, Event(), [], []

    def mine(self, view, task):
        self.started.append(task.min_count)
        try:
            while not self.released.wait(0.01):
                if self.reports:
                    task.progress(0)
        finally:
            self.ended.append(task.min_count)
        return ruletide.Itemsets.empty()

    @ruletide.hookimpl
    def ruletide_algorithms(self):
        return [self]


@pytest.fixture
def serving():
    with ExitStack() as stack:

        def start(slow):
            feed = InMemoryRunner(ruletide.Miner(plugins=[slow], limit=0))
            feed.miner.add_many([["tea"]] * 20)
            host = stack.enter_context(serve(feed, "127.0.0.1:0")).removeprefix("http://")
            stack.callback(slow.released.set)

            def ask(parameters):
                client = stack.enter_context(closing(HTTPConnection(host, timeout=90)))
                client.request("GET", f"/snapshot?{parameters}")
                return client

            return ask

        yield start


def is_waiting(client):
    """Whether it has no answer yet, where a refusal by a full server would come at once."""
    time.sleep(0.3)
    client.sock.setblocking(False)
    try:
        return not client.sock.recv(1, socket.MSG_PEEK)
    except BlockingIOError:
        return True
    finally:
        client.sock.settimeout(90)


def test_waiting_queries_are_dropped_and_running_ones_keep_their_threads(serving):
    ask = serving(slow := Slow(reports=False))
    clients = [ask("algorithm=slow&min_count=1") for _ in range(2)]
    wait_for(lambda: len(slow.started) == 2)
    clients += [ask("algorithm=slow&min_count=2") for _ in range(9)]
    wait_for(lambda: not all(map(is_waiting, clients[::-1])))  # one is refused: the queue is full
    for client in clients:
        client.close()

    later = wait_for(lambda: is_waiting(client := ask("algorithm=slow&min_count=3")) and client, 20)
    assert slow.started == [1, 1]
    slow.released.set()
    assert later.getresponse().status == 200
    assert slow.started == [1, 1, 3]


def test_a_running_query_stops_at_its_next_report_of_progress(serving):
    ask = serving(slow := Slow(reports=True))
    client = ask("algorithm=slow")
    wait_for(lambda: slow.started)
    client.close()
    wait_for(lambda: slow.ended, seconds=20)
    assert ask("").getresponse().status == 200
