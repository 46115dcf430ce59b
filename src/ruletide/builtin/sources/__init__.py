"""The built-in sources."""

from ruletide.protocols.source import Source
from ruletide.registry import hookimpl


@hookimpl
def ruletide_sources() -> list[type[Source]]:
    from ruletide.builtin.sources import amqp, files, kafka, python, redis, stdin

    return [
        *(stdin.StdinSource, files.FileSource, files.FollowedSource, python.PythonSource),
        *(redis.RedisSource, kafka.KafkaSource, amqp.AmqpSource),
    ]
