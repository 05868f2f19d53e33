"""Standing by, taking the lock, and running the loop for as long as it is held."""
