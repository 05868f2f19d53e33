# A condor-mesos cluster from native resources. `condor-mesos init` writes this folder anew, but for terraform.tfvars.
# The state holds every secret of the cluster.

terraform {
  required_version = ">= 1.6"
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack", version = ">= 1.31, < 4" }
    random    = { source = "hashicorp/random", version = "~> 3.5" }
  }
}

locals {
  uuid     = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
  balanced = var.number_of_loadbalancers > 0

  # What cannot change without the loss of a master's state, or of running jobs.
  fixed = merge(local.fixed_parameters, {
    name               = var.name
    ssh_key_name       = var.ssh_key_name
    root_volume_size   = var.root_volume_size
    availability_zone  = var.availability_zone
    availability_zones = var.availability_zones
  })
  changed = [for name, first in jsondecode(terraform_data.first.output) : name if jsonencode(first) != jsonencode(try(local.fixed[name], first))]
}

resource "random_uuid" "cluster" {}

resource "random_password" "secret" {
  for_each = toset(local.secrets)
  length   = 40
  special  = false
}

# It is noted once the servers exist, so that a value which kept them from being made can still be corrected.
resource "terraform_data" "first" {
  input      = jsonencode(local.fixed)
  depends_on = [openstack_compute_instance_v2.node]
  lifecycle {
    ignore_changes = [input]
  }
}

# Nothing is made or changed in the cloud until this has passed.
resource "terraform_data" "checked" {
  triggers_replace = sha256(jsonencode(local.parameters))
  provisioner "local-exec" {
    command = "condor-mesos terraform-step check"
    environment = {
      CLUSTER = nonsensitive(jsonencode({ name = var.name, id = random_uuid.cluster.id, parameters = local.parameters }))
    }
  }
}

# It is destroyed before any server. What the masters have made is in no state, so only this step can delete it.
resource "terraform_data" "elastic" {
  input      = jsonencode({ name = var.name, id = random_uuid.cluster.id })
  depends_on = [openstack_compute_instance_v2.node, openstack_networking_floatingip_v2.public]
  lifecycle {
    ignore_changes = [input]
  }
  provisioner "local-exec" {
    when        = destroy
    command     = "condor-mesos terraform-step clear"
    environment = { CLUSTER = self.input }
  }
}

locals {
  description = jsonencode({
    name       = var.name
    id         = random_uuid.cluster.id
    parameters = local.parameters
    folder     = abspath(path.module)
    secrets    = { for name, secret in random_password.secret : name => secret.result }
    groups     = { for name, group in openstack_networking_secgroup_v2.group : name => group.id }
    servers    = { for name, server in openstack_compute_instance_v2.node : name => server.id }
    addresses  = local.addresses
    network    = local.network_id
    subnet     = local.subnet.id
    cidr       = local.subnet.cidr
    entry      = local.entry
    public     = local.public
  })
}

# It makes or finds the data volume, which is thus in no state either, and gives each node its description through ssh.
resource "terraform_data" "handed_over" {
  triggers_replace = [sha256(local.description), filesha256("${path.module}/package.txt")]
  depends_on       = [terraform_data.elastic]
  lifecycle {
    precondition {
      condition     = length(local.changed) == 0
      error_message = "${join(", ", local.changed)} cannot change, since a node with state would be replaced. Put the old value back, or destroy the cluster and give its volume to a new one as data_volume_id."
    }
  }
  provisioner "local-exec" {
    command     = "condor-mesos terraform-step hand-over"
    environment = { CLUSTER = nonsensitive(local.description) }
  }
}
