"""The daemon. One thread owns the state; Mesos's callbacks and the watchers only put events on its queue."""
