locals {
  new_network = var.network == ""
  network_id  = one(concat(openstack_networking_network_v2.own[*].id, data.openstack_networking_network_v2.given[*].id))
  subnet = {
    id   = one(concat(openstack_networking_subnet_v2.own[*].id, data.openstack_networking_subnet_v2.given[*].id))
    cidr = one(concat(openstack_networking_subnet_v2.own[*].cidr, data.openstack_networking_subnet_v2.given[*].cidr))
  }

  # On a dual-stack network, a port's first address may be IPv6.
  addresses = {
    for name, port in openstack_networking_port_v2.node : name => one([for ip in port.all_fixed_ips : ip if !strcontains(ip, ":")])
  }
  virtual_ip = one([for ip in flatten(openstack_networking_port_v2.virtual[*].all_fixed_ips) : ip if !strcontains(ip, ":")])
  entry      = local.balanced ? local.virtual_ip : local.addresses.schedd
  public     = var.floating_ip ? one(openstack_networking_floatingip_v2.public[*].address) : local.entry

  groups_of = {
    master   = ["member", "master"]
    schedd   = concat(["member", "schedd"], local.balanced ? [] : ["entry"], var.compact ? ["master"] : [])
    balancer = ["balancer", "entry"]
    agent    = ["member", "agent"]
  }
}

data "openstack_networking_network_v2" "given" {
  count      = local.new_network ? 0 : 1
  network_id = can(regex(local.uuid, var.network)) ? var.network : null
  name       = can(regex(local.uuid, var.network)) ? null : var.network
}

data "openstack_networking_subnet_v2" "given" {
  count      = local.new_network ? 0 : 1
  network_id = data.openstack_networking_network_v2.given[0].id
  ip_version = 4
  subnet_id  = can(regex(local.uuid, var.subnet)) ? var.subnet : null
  name       = can(regex(local.uuid, var.subnet)) || var.subnet == "" ? null : var.subnet
}

data "openstack_networking_network_v2" "external" {
  count      = local.new_network || var.floating_ip ? 1 : 0
  external   = true
  network_id = can(regex(local.uuid, var.external_network)) ? var.external_network : null
  name       = can(regex(local.uuid, var.external_network)) ? null : var.external_network
}

resource "openstack_networking_network_v2" "own" {
  count      = local.new_network ? 1 : 0
  name       = var.name
  depends_on = [terraform_data.checked]
}

resource "openstack_networking_subnet_v2" "own" {
  count           = local.new_network ? 1 : 0
  name            = var.name
  network_id      = openstack_networking_network_v2.own[0].id
  cidr            = var.network_cidr
  dns_nameservers = var.dns_nameservers
}

resource "openstack_networking_router_v2" "own" {
  count               = local.new_network ? 1 : 0
  name                = var.name
  external_network_id = data.openstack_networking_network_v2.external[0].id
  depends_on          = [terraform_data.checked]
}

resource "openstack_networking_router_interface_v2" "own" {
  count     = local.new_network ? 1 : 0
  router_id = openstack_networking_router_v2.own[0].id
  subnet_id = openstack_networking_subnet_v2.own[0].id
}

resource "openstack_networking_secgroup_v2" "group" {
  for_each    = local.groups
  name        = "${var.name}-${each.key}"
  description = each.value
  depends_on  = [terraform_data.checked]
}

resource "openstack_networking_secgroup_rule_v2" "inside" {
  for_each          = local.rules
  security_group_id = openstack_networking_secgroup_v2.group[each.value.to].id
  remote_group_id   = openstack_networking_secgroup_v2.group[each.value.from].id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = each.value.protocol
  port_range_min    = each.value.first
  port_range_max    = each.value.last
}

resource "openstack_networking_secgroup_rule_v2" "entry" {
  for_each          = { for pair in setproduct(local.entry_ports, distinct(var.allowed_cidrs)) : "${pair[0]} from ${pair[1]}" => pair }
  security_group_id = openstack_networking_secgroup_v2.group["entry"].id
  remote_ip_prefix  = each.value[1]
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "tcp"
  port_range_min    = each.value[0]
  port_range_max    = each.value[0]
}

resource "openstack_networking_port_v2" "virtual" {
  count              = local.balanced ? 1 : 0
  name               = "${var.name}-virtual-ip"
  network_id         = local.network_id
  no_security_groups = true
  depends_on         = [terraform_data.checked, openstack_networking_router_interface_v2.own]
  fixed_ip {
    subnet_id = local.subnet.id
  }
}

# Ports outlive their servers, so every node knows the others' addresses for good.
resource "openstack_networking_port_v2" "node" {
  for_each           = local.nodes
  name               = "${var.name}-${each.key}"
  network_id         = local.network_id
  security_group_ids = [for group in local.groups_of[each.value.role] : openstack_networking_secgroup_v2.group[group].id]
  depends_on         = [openstack_networking_router_interface_v2.own]
  fixed_ip {
    subnet_id = local.subnet.id
  }
  dynamic "allowed_address_pairs" {
    for_each = each.value.role == "balancer" ? [1] : []
    content {
      ip_address = local.virtual_ip
    }
  }
}

resource "openstack_networking_floatingip_v2" "public" {
  count   = var.floating_ip ? 1 : 0
  pool    = data.openstack_networking_network_v2.external[0].name
  port_id = local.balanced ? openstack_networking_port_v2.virtual[0].id : openstack_networking_port_v2.node["schedd"].id
}
