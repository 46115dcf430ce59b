"""Views, through which algorithms and metrics read baskets, and the counting of itemsets."""
