"""Runs a query on a view of baskets, and builds its snapshots."""
