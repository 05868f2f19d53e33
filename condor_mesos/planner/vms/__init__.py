"""Which elastic VMs are ordered, drained and removed."""
