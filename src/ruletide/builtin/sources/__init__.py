"""The built-in sources."""

from ruletide.hooks.registry import hookimpl
from ruletide.hooks.source import Source


@hookimpl
def ruletide_sources() -> list[type[Source]]:
    from ruletide.builtin.sources import amqp, files, kafka, python, redis, stdin

    return [
        *(stdin.StdinSource, files.FileSource, files.FollowedSource, python.PythonSource),
        *(redis.RedisSource, kafka.KafkaSource, amqp.AmqpSource),
    ]
