locals {
  zones = length(var.availability_zones) > 0 ? var.availability_zones : [var.availability_zone]
  nodes = merge(
    { schedd = { role = "schedd", flavor = coalesce(var.schedd_flavor, var.slave_flavor), zone = var.availability_zone, scratch = 0 } },
    {
      for n in range(var.compact ? 0 : var.number_of_masters) :
      "master-${n}" => { role = "master", flavor = var.master_flavor, zone = element(local.zones, n), scratch = 0 }
    },
    {
      for n in range(var.number_of_loadbalancers) :
      "balancer-${n}" => { role = "balancer", flavor = var.loadbalancer_flavor, zone = element(local.zones, n), scratch = 0 }
    },
    {
      for n in range(var.number_of_slaves) :
      "agent-${n}" => { role = "agent", flavor = var.slave_flavor, zone = var.availability_zone, scratch = var.scratch_volume_size }
    },
  )

  # A server with no volume takes the image's name. Not looking it up lets a plan work after the cloud has withdrawn it.
  image_by_id = can(regex(local.uuid, var.server_image))
  image_id    = local.image_by_id ? var.server_image : one(data.openstack_images_image_v2.named[*].id)

  # Our code is too large for user data, so it comes through ssh. Until HAProxy starts, systemd forwards that port.
  door = concat(
    ["systemd-run", "--unit=condor-mesos-door", "--socket-property=ListenStream=0.0.0.0:31042"],
    [for pair in setproduct(["--property", "--socket-property"], ["Conflicts", "Before"]) : "${pair[0]}=${pair[1]}=haproxy.service"],
    ["/lib/systemd/systemd-socket-proxyd", "${local.addresses.schedd}:22"],
  )
  # Until keepalived starts, the first balancer holds the virtual IP, unless the second has it already.
  hold_virtual_ip = <<-EOT
    timeout 3 bash -c ': >/dev/tcp/${local.entry}/31042'
    link=$(ip -o route get ${local.entry} | grep -oP 'dev \K\S+')
    ip neighbour show ${local.entry} | grep -q lladdr || systemd-run --unit=condor-mesos-address --remain-after-exit \
      -p Conflicts=keepalived.service -p Before=keepalived.service -p "ExecStop=ip address delete ${local.entry}/32 dev $link" \
      ip address add ${local.entry}/32 dev $link
  EOT
}

data "openstack_images_image_v2" "named" {
  count = !local.image_by_id && var.root_volume_size + var.scratch_volume_size > 0 ? 1 : 0
  name  = var.server_image
}

resource "openstack_compute_servergroup_v2" "apart" {
  for_each   = toset(concat(var.number_of_masters > 1 ? ["master"] : [], local.balanced ? ["balancer"] : []))
  name       = "${var.name}-${each.key}s"
  policies   = [var.anti_affinity]
  depends_on = [terraform_data.checked]
}

# A change here replaces the agent.
resource "terraform_data" "scratch" {
  for_each   = local.nodes
  input      = each.value.scratch
  depends_on = [terraform_data.checked]
}

resource "openstack_compute_instance_v2" "node" {
  for_each          = local.nodes
  name              = "${var.name}-${each.key}"
  flavor_id         = can(regex(local.uuid, each.value.flavor)) ? each.value.flavor : null
  flavor_name       = can(regex(local.uuid, each.value.flavor)) ? null : each.value.flavor
  image_id          = var.root_volume_size == 0 ? local.image_id : null
  image_name        = var.root_volume_size == 0 && local.image_id == null ? var.server_image : null
  key_pair          = var.ssh_key_name
  availability_zone = each.value.zone == "" ? null : each.value.zone
  tags              = var.tags
  depends_on        = [openstack_networking_secgroup_rule_v2.inside, openstack_networking_secgroup_rule_v2.entry]

  # The commands find the cluster by these.
  metadata = {
    condor-mesos = random_uuid.cluster.id
    cluster      = var.name
    node         = each.key
    folder       = substr(abspath(path.root), 0, 255)
  }

  user_data = "#cloud-config\n${jsonencode({
    hostname = each.key
    user     = { name = var.admin_user }
    runcmd = concat(
      each.value.role == (local.balanced ? "balancer" : "schedd") ? [local.door] : [],
      each.key == "balancer-0" ? [["sh", "-c", local.hold_virtual_ip]] : [],
      [["true"]], # cloud-init takes an empty list for a fault.
    )
  })}\n"

  network {
    port = openstack_networking_port_v2.node[each.key].id
  }

  dynamic "scheduler_hints" {
    for_each = [for role, group in openstack_compute_servergroup_v2.apart : group if role == each.value.role]
    content {
      group = scheduler_hints.value.id
    }
  }

  # Nova makes these volumes in the server's zone, and wants the root disk listed beside any other.
  dynamic "block_device" {
    for_each = var.root_volume_size + each.value.scratch > 0 ? [1] : []
    content {
      uuid                  = local.image_id
      source_type           = "image"
      destination_type      = var.root_volume_size > 0 ? "volume" : "local"
      volume_size           = var.root_volume_size > 0 ? var.root_volume_size : null
      boot_index            = 0
      delete_on_termination = true
    }
  }
  dynamic "block_device" {
    for_each = each.value.scratch > 0 ? [1] : []
    content {
      source_type           = "blank"
      destination_type      = "volume"
      volume_size           = each.value.scratch
      boot_index            = -1
      delete_on_termination = true
    }
  }

  lifecycle {
    # The provider would rebuild, resize or replace a server for these, also when the cloud has only renamed something.
    # `condor-mesos deploy` brings a new image or flavor to one node at a time.
    ignore_changes       = [user_data, image_id, image_name, flavor_id, flavor_name, key_pair, availability_zone, block_device]
    replace_triggered_by = [terraform_data.scratch[each.key]]
  }
}
