"""One worker's life on an agent. It starts once per worker, so it imports only what it must."""
