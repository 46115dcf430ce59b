"""The storage for a window's baskets: the item dictionary and the updatable FP-tree."""
