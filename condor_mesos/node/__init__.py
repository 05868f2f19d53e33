"""The configuration of every service. Cloud nodes and the local pool use the same renderers."""
