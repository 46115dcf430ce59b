"""Which baskets count: windows, the events that fill them, and the log of their changes."""
