"""The leader's dealings with its elastic VMs."""
