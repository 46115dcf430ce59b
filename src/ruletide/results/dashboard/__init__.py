"""The dashboard: one page, served live or saved as a file."""

from ruletide.results.dashboard.page import live_page, saved_page
from ruletide.results.dashboard.payload import payload

__all__ = ["live_page", "payload", "saved_page"]
