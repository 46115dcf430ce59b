"""The dashboard: one self-contained page, and the answers that it shows, live or saved."""
