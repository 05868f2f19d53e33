# With the environment of ../environment:
#   ~/envs/work/bin/pip install parsl
#   PATH=~/envs/work/bin:$PATH python sizes.py
import os
import socket

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import CondorProvider


@parsl.python_app
def size(megabytes):
    return len(b"x" * megabytes * 2**20)


# With no mem_per_slot, each job gets the pool's default memory.
provider = CondorProvider(worker_init=f"export PATH={os.environ['PATH']}", max_blocks=1)
address = socket.gethostbyname(os.uname().nodename)  # The schedd node's, on the cluster's network.
executor = HighThroughputExecutor(provider=provider, max_workers_per_node=1, address=address)
with parsl.load(parsl.Config(executors=[executor])):
    print(size(400).result())
