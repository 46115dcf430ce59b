"""The options of `Runner`, from which the command line derives its flags."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ruletide.model.errors import OptionError

DEFAULT_STATE = "ruletide-state"


class RunOptions(msgspec.Struct, frozen=True, kw_only=True):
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
        """Remove these options from a caller's keywords, and check them."""
        own = {name: keywords.pop(name) for name in cls.__struct_fields__ if name in keywords}
        try:
            return msgspec.convert(own, cls)
        except msgspec.ValidationError as error:
            raise OptionError(f"bad option for running: {error}".replace("$.", "")) from None
