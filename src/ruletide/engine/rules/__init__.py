"""From itemsets to rules: generating, measuring and ranking them."""
