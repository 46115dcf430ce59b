"""The plain values that every layer shares."""
