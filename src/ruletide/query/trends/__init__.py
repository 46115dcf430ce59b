"""Trends: the counts of one itemset or rule in each step of a window."""
