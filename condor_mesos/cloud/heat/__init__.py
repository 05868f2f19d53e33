"""Heat: a cluster's stack, and the provider that keeps the elastic VMs in one of its groups."""
