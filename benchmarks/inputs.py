"""The inputs: public data sets if RULETIDE_DATA names their folder, and the simulated café."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

import ruletide
from ruletide.simulate import DENSE, SPARSE, Cafe

DATA = Path(os.environ["RULETIDE_DATA"]) if "RULETIDE_DATA" in os.environ else None
CAFES = {
    "sparse": SPARSE,
    "dense": DENSE,
    "café": Cafe(seed=11),
    "wide": replace(SPARSE, seed=12, extra_items=60_000, extra_picks=14, bundles=6000),
    "drifting": replace(SPARSE, seed=13, turnover=0.02, bundle_size=4),
}


@dataclass(frozen=True)
class Case:
    source: str
    support: float
    confidence: float = 0.5
    size: int | None = None  # of the window, or of what is mined cold
    held_out: bool = False  # never looked at while tuning
    all_rules: bool = True  # False where consequents of every size would be too many to time

    def __str__(self) -> str:
        name = self.source.split(".")[0] + (f" ({self.size:,})" if self.size else "")
        return f"{name}, {self.support * 100:g}%{' *' * self.held_out}"

    @property
    def query(self) -> dict[str, float]:
        return {"min_support": self.support, "min_confidence": self.confidence}

    def baskets(self, n: int | None = None) -> list[list[str]]:
        return _load(self.source, (n or self.size) if self.source in CAFES else None)[
            : n or self.size
        ]


def with_values(baskets: ruletide.Baskets, seed: int = 0) -> ruletide.Baskets:
    """Give each line an amount of up to 100, and each basket one of 50,000 customers."""
    rng = np.random.default_rng(seed)
    amounts = 100 * rng.integers(1, 10_001, len(baskets.codes))
    return replace(baskets, amounts=amounts, customers=rng.integers(1, 50_001, len(baskets)))


def available(cases: list[Case]) -> Iterator[Case]:
    return (case for case in cases if DATA or case.source in CAFES)


@lru_cache(1)
def _load(source: str, n: int | None) -> list[list[str]]:
    """Equal items share one string with its hash worked out, which is the peers' best case."""
    table = CAFES[source].baskets(n) if n else ruletide.read(Path(DATA or "") / source)
    return list(replace(table, labels=[sys.intern(str(label)) for label in table.labels]))


PUBLIC = [
    Case("retail.dat.gz", 0.001),
    Case("T10I4D100K.dat.gz", 0.001),
    Case("bms2.dat.gz", 0.001),
    Case("online_retail.dat.gz", 0.01),
    Case("mushroom.dat.gz", 0.3, 0.9),
    Case("chess.dat.gz", 0.8, 0.9),
    Case("connect.dat.gz", 0.95, 0.99),
]
