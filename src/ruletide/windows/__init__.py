"""Which baskets count: the kinds of window, their operators, and the stream's clock."""
