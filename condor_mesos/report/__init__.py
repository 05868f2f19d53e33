"""What the leader tells people: the status, why jobs wait, events, usage and logs."""
