# `make docs` generates this file from heat/templates/cluster.yaml.

locals {
  secrets     = ["zookeeper", "framework", "agent", "consul_admin", "consul_member", "signing", "tls", "api", "updates"]
  entry_ports = ["31042", "9618", "8443"]
  groups = {
    member   = "Consul's gossip"
    entry    = "ssh, remote submit and the dashboard"
    balancer = "VRRP and ssh"
    schedd   = "ssh, HTCondor, squid, NFS and users' programs"
    master   = "ssh, ZooKeeper, Mesos, Consul and the API"
    agent    = "ssh, Mesos, and the ports that workers and users' programs pick"
  }
  rules = {
    "member to member tcp 8301"   = { from = "member", to = "member", protocol = "tcp", first = 8301, last = 8301 }
    "member to member udp 8301"   = { from = "member", to = "member", protocol = "udp", first = 8301, last = 8301 }
    "balancer to schedd tcp 22"   = { from = "balancer", to = "schedd", protocol = "tcp", first = 22, last = 22 }
    "balancer to schedd tcp 9618" = { from = "balancer", to = "schedd", protocol = "tcp", first = 9618, last = 9618 }
    "member to schedd tcp 9618"   = { from = "member", to = "schedd", protocol = "tcp", first = 9618, last = 9618 }
    "member to schedd tcp 3128"   = { from = "member", to = "schedd", protocol = "tcp", first = 3128, last = 3128 }
    "member to schedd tcp 2049"   = { from = "member", to = "schedd", protocol = "tcp", first = 2049, last = 2049 }
    "member to schedd tcp 30000"  = { from = "member", to = "schedd", protocol = "tcp", first = 30000, last = 60999 }
    "schedd to master tcp 22"     = { from = "schedd", to = "master", protocol = "tcp", first = 22, last = 22 }
    "master to master tcp 2888"   = { from = "master", to = "master", protocol = "tcp", first = 2888, last = 2888 }
    "master to master tcp 3888"   = { from = "master", to = "master", protocol = "tcp", first = 3888, last = 3888 }
    "member to master tcp 2181"   = { from = "member", to = "master", protocol = "tcp", first = 2181, last = 2181 }
    "member to master tcp 5050"   = { from = "member", to = "master", protocol = "tcp", first = 5050, last = 5050 }
    "member to master tcp 8300"   = { from = "member", to = "master", protocol = "tcp", first = 8300, last = 8300 }
    "member to master tcp 8080"   = { from = "member", to = "master", protocol = "tcp", first = 8080, last = 8080 }
    "balancer to master tcp 8080" = { from = "balancer", to = "master", protocol = "tcp", first = 8080, last = 8080 }
    "schedd to agent tcp 22"      = { from = "schedd", to = "agent", protocol = "tcp", first = 22, last = 22 }
    "schedd to agent tcp 30000"   = { from = "schedd", to = "agent", protocol = "tcp", first = 30000, last = 60999 }
    "agent to agent tcp 30000"    = { from = "agent", to = "agent", protocol = "tcp", first = 30000, last = 60999 }
    "master to agent tcp 5051"    = { from = "master", to = "agent", protocol = "tcp", first = 5051, last = 5052 }
    "balancer to balancer 112"    = { from = "balancer", to = "balancer", protocol = "112", first = null, last = null }
    "schedd to balancer tcp 22"   = { from = "schedd", to = "balancer", protocol = "tcp", first = 22, last = 22 }
  }
}
