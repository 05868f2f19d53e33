"""Workers' lives on an agent. Every launch waits for it to start, so it imports only what it must."""
