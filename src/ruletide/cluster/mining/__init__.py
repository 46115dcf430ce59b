"""Mining baskets that are sharded over the workers of a cluster."""
