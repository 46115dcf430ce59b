"""A mock Kafka cluster, in a process of its own, that a test can break."""

import json
import signal
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from importlib.metadata import files
from socketserver import StreamRequestHandler, ThreadingTCPServer

from service_kit import Kafka, client_library

FETCH, METADATA, OFFSET_COMMIT, FIND_COORDINATOR = 1, 3, 8, 10  # the protocol's request keys

SERVER = """
import ctypes, json, sys
lib = ctypes.CDLL(sys.argv[1])
for name in "conf_new", "new", "mock_cluster_new":
    getattr(lib, f"rd_kafka_{name}").restype = ctypes.c_void_p
lib.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
settings = ctypes.c_void_p(lib.rd_kafka_conf_new())
lib.rd_kafka_conf_set(settings, b"log_level", b"0", None, 0)
client = ctypes.c_void_p(lib.rd_kafka_new(0, settings, None, 0))
cluster = ctypes.c_void_p(lib.rd_kafka_mock_cluster_new(client, int(sys.argv[2])))
print(lib.rd_kafka_mock_cluster_bootstraps(cluster).decode(), flush=True)
for name, *values in map(json.loads, sys.stdin):
    values = [each.encode() if isinstance(each, str) else ctypes.c_long(each) for each in values]
    print(getattr(lib, f"rd_kafka_mock_{name}")(cluster, *values), flush=True)
"""


class MockKafka(Kafka):
    """Without a controller, as the mock is by default, a client can't learn a topic's id."""

    def __init__(self, n_brokers=1, has_controller=False):
        self.kafka = client_library("confluent_kafka", "kafka")
        [library] = [each for each in files("confluent-kafka") if each.match("librdkafka*.so*")]
        command = [sys.executable, "-c", SERVER, library.locate(), str(n_brokers)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, **pipes)
        self.host = self.process.stdout.readline().strip()
        if has_controller:
            self.call("set_controller_id", 1)
        self._connect()

    def call(self, name, *values):
        """Call librdkafka's `rd_kafka_mock_NAME` on the cluster."""
        print(json.dumps([name, *values]), file=self.process.stdin, flush=True)
        assert self.process.stdout.readline()

    def fail(self, request, error, n_times):
        self.call("push_request_errors", request, n_times, *[error] * n_times)

    def make_again(self, name, n_partitions=4):
        self.call("topic_delete", name)
        self.call("topic_create", name, n_partitions, 1)
        self._connect()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _connect(self):
        self.producer = self.kafka.Producer({"bootstrap.servers": self.host, "log_level": 0})


class LoginRefuser(ThreadingTCPServer):
    """Speaks just enough of the protocol to refuse a SASL login, which the mock doesn't take."""

    daemon_threads = True

    def __init__(self, hangs_up=False):
        super().__init__(("127.0.0.1", 0), _Login)
        self.host, self.hangs_up = f"127.0.0.1:{self.server_address[1]}", hangs_up
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Login(StreamRequestHandler):
    def handle(self):
        reason = b"Authentication failed: Invalid username or password"
        versions = [struct.pack(">hhhb", key, 0, most, 0) for key, most in ((17, 1), (36, 0))]
        answers = {
            18: struct.pack(">hb", 0, 3) + b"".join(versions) + struct.pack(">ib", 0, 0),
            17: struct.pack(">hih", 0, 1, 5) + b"PLAIN",
            36: struct.pack(">hh", 58, len(reason)) + reason + struct.pack(">i", 0),
        }
        with suppress(OSError):
            while size := int.from_bytes(self.rfile.read(4)):
                key, _, request = struct.unpack_from(">hhi", self.rfile.read(size))
                if key == 36 and self.server.hangs_up:
                    return
                self.wfile.write(struct.pack(">ii", 4 + len(answers[key]), request) + answers[key])
