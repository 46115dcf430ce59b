"""The built-in sinks."""

from ruletide.protocols.sink import Sink
from ruletide.registry import hookimpl


@hookimpl
def ruletide_sinks() -> list[type[Sink]]:
    from ruletide.builtin.sinks import files, kafka, redis, webhook

    return [
        *(files.StdoutSink, files.FileSink, files.FolderSink),
        *(redis.RedisSink, kafka.KafkaSink, webhook.WebhookSink),
    ]
