"""A runner's own options, from which its keywords and the flags of `ruletide run` derive."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ruletide.model.errors import OptionError
from ruletide.model.option_text import Option, OptionText

DEFAULT_STATE = "ruletide-state"


class RunOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The options of a runner that are not its miner's."""

    follow: Annotated[bool, Meta(description="Go on reading a file as it grows or rotates.")] = (
        False
    )
    until_idle: Annotated[bool, Meta(description="Stop once the source is drained.")] = False
    idle: Annotated[
        str | None,
        Meta(description="After a silence this long, let time pass so that windows close."),
    ] = None
    history: Annotated[int, Meta(ge=0, description="Boundaries to keep for the HTTP API.")] = 100
    max_unsent: Annotated[
        int, Meta(ge=1, description="Snapshots that may wait for a sink before intake pauses.")
    ] = 1000
    max_rejected_bytes: Annotated[
        int, Meta(ge=0, description="Room in the state for rejected messages; the oldest go first.")
    ] = 64_000_000
    skip_gaps: Annotated[
        bool, Meta(description="Go on, with a warning, if messages went before they were read.")
    ] = False
    drop_baskets: Annotated[
        bool, Meta(description="Start even if the window is too short for the saved baskets.")
    ] = False
    renumber: Annotated[
        bool, Meta(description="Start from sequence 1 even if a sink holds an earlier run's.")
    ] = False
    check_mapping: Annotated[
        bool, Meta(description="Stop if the first 100 messages are all malformed.")
    ] = True

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> RunOptions:
        """Remove these options from a caller's keywords, and return them. Raises `OptionError`."""
        given = {name: keywords.pop(name) for name in cls.__struct_fields__ if name in keywords}
        for name, value in given.items():
            try:
                msgspec.convert({name: value}, cls)
            except msgspec.ValidationError as error:
                cause = str(error).partition(" - at ")[0]
                text = "bad option for running: {} - at `{}`"
                raise OptionError(OptionText(text, cause, Option(name))) from None
        return cls(**given)
