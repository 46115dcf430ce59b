"""Mining baskets that are shared among the workers of a cluster."""
