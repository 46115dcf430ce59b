"""The long-running process, and its HTTP API."""
