"""A standing node's part in system updates. The leader says when it may take each step."""
