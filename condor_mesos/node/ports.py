"""The ports of a cluster's nodes.

Heat cannot read this file, so the template's security groups repeat the ports, and a test keeps the two the same.
"""

SSH_ENTRY, CONDOR, DASHBOARD = 31042, 9618, 8443
ZOOKEEPER, ZOOKEEPER_PEER, ZOOKEEPER_ELECTION = 2181, 2888, 3888
MESOS_MASTER, MESOS_AGENT, CENSUS = 5050, 5051, 5052
CONSUL_SERVER, CONSUL_GOSSIP, CONSUL_HTTP, CONSUL_DNS = 8300, 8301, 8500, 8600
NFS = 2049
SQUID = 3128
LEDGER = 31043  # Among the schedd node's ports that every member may reach, and below those that the kernel hands out.
API, BALANCER_MONITOR = 8080, 8404
OF_MASTERS = ZOOKEEPER, ZOOKEEPER_PEER, ZOOKEEPER_ELECTION, MESOS_MASTER, API, CONSUL_SERVER
