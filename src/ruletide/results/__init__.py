"""The results of a query: snapshots, their exports and tables, and the dashboard."""
