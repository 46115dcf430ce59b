"""Keeps customers' ids out of what is shown of a rejected message."""

from __future__ import annotations

import re

_RECORD = re.compile(r"\{(.*\}|.*)", re.DOTALL)  # its end may have been cut off


def may_show_customer(raw: bytes, has_customers: bool) -> bool:
    """Return whether a message may hold a customer's id, given whether its stream has them.

    In a malformed message the id may be anywhere, so no part of such a one is safe to show.
    """
    return has_customers or b"customer" in raw.lower()


def without_records(detail: str) -> str:
    """Return why a message was rejected, less any record that it quotes."""
    return _RECORD.sub("{...}", detail)
