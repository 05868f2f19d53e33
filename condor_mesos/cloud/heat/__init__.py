"""Heat: a cluster's stack, and the provider that keeps the elastic VMs in its groups."""
