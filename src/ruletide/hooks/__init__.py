"""What plugins are given, and what they must offer."""
