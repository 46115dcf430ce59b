"""The window as plugins see it, and the counting of itemsets in it."""
