"""HTCondor's queue, collector, matching and tokens.

The bindings hold the GIL while they wait on the network, so only the child process that `watcher` starts imports them.
"""
