"""From a query and a view to findings."""
