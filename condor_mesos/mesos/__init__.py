"""Small drivers with the interface of pymesos, and the operator API."""
