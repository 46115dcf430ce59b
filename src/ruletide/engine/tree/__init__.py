"""The one store of a window's baskets: the item dictionary and the updatable FP-tree."""
