from __future__ import annotations

import os
import sys
from select import select

from ruletide.builtin.sources.lines import USUAL_LINE_BYTES, Lines
from ruletide.protocols.address import Address
from ruletide.protocols.source import Batch, Source


class StdinSource(Source):
    """`-`: JSON Lines on standard input. It can't replay."""

    name = "stdin"
    finite = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self.label, self._lines = self.name, Lines()

    def open(self, position: None) -> None:
        self._input = sys.stdin.fileno()

    def read(self, limit: int, timeout: float) -> Batch:
        if not select([self._input], [], [], timeout)[0]:
            return Batch(drained=True)
        if piece := os.read(self._input, limit * USUAL_LINE_BYTES):
            return Batch(self._lines.feed(piece))
        return Batch(self._lines.finish(), ended=True)
