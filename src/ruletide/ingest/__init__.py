"""Reading sales: files and data frames as baskets, and messages as events."""
