"""A miner's state, as plain records in SQLite."""
