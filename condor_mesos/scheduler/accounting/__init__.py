"""The leader's accounts: what the servers cost, its deliveries to the ledger, and the operator's messages."""
