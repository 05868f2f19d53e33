"""Small programs written against the release, each of which runs on the release's code and on today's.

A probe has two functions, which get a folder of its own. `write` runs only on the release, and leaves stored records
or accepted inputs there. `read` runs on both, and returns what it finds; today's answer must hold all of the release's.
`tests.unit` is always the release's here, so its fakes and builders do not change.
"""

INTERFACES = ("commands", "settings", "http", "json_output", "planner_parts")
RECORDS = ("zookeeper", "tasks", "data_volume", "documents", "node_files", "elastic_group", "init_folder", "local_pool")
NAMES = INTERFACES + RECORDS
ZOOKEEPER_VARIABLE = "COMPAT_ZOOKEEPER"
