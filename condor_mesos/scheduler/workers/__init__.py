"""The leader's dealings with Mesos: agents, offers, and workers as tasks."""
