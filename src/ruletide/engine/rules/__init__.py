"""Turns itemsets into association rules, and measures and ranks them."""
