"""Filling a fresh window from history, and counting once the sales that the stream has too."""
