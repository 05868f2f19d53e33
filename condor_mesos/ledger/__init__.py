"""The ledger: the one process on the schedd node that keeps the accounts, and writes to users and the operator."""
