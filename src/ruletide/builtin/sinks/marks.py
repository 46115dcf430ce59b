"""The fields or headers that name a snapshot on a broker."""

from ruletide.hooks.sink import Delivery


def marks(delivery: Delivery) -> dict[str, bytes]:
    group = {} if delivery.group is None else {"group": delivery.group.encode()}
    return {"sequence": b"%d" % delivery.sequence, **group}
