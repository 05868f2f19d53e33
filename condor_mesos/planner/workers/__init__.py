"""Which workers start, and which retire."""
