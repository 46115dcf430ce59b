"""The built-in sinks."""

from ruletide.hooks.registry import hookimpl
from ruletide.hooks.sink import Sink


@hookimpl
def ruletide_sinks() -> list[type[Sink]]:
    from ruletide.builtin.sinks import files, kafka, redis, webhook

    return [
        *(files.StdoutSink, files.FileSink, files.FolderSink),
        *(redis.RedisSink, kafka.KafkaSink, webhook.WebhookSink),
    ]
