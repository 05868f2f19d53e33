# `make docs` generates this file from heat/templates/cluster.yaml.

variable "name" {
  description = "The cluster's name, which the commands take as --stack."
  type        = string
  default     = "condor-mesos"
  nullable    = false
  validation {
    condition     = can(regex("^(?:[A-Za-z][A-Za-z0-9_.-]{0,39})$", var.name))
    error_message = "name is not valid. Use a letter and then up to 39 letters, digits, ., _ and -."
  }
}

variable "ssh_key_name" {
  description = "The key pair with which the operator logs in."
  type        = string
  nullable    = false
  validation {
    condition     = var.ssh_key_name != ""
    error_message = "ssh_key_name is not valid. Give it a value in terraform.tfvars."
  }
}

variable "admin_user" {
  description = "The operator's account on every node. It has sudo, and can submit jobs."
  type        = string
  default     = "manager"
  nullable    = false
  validation {
    condition     = !can(regex("^(?:(worker-.*|slot1_.*|framework|condor|condor_mesos|consul|root|nobody))$", var.admin_user)) && can(regex("^(?:[a-z][a-z0-9_-]{0,31})$", var.admin_user))
    error_message = "admin_user is not valid. Use lower-case letters, digits, _ and -, and no name that the system or HTCondor has."
  }
}

variable "allowed_cidrs" {
  description = "The IPv4 ranges that may reach ssh (31042), remote submit (9618) and the dashboard (8443)."
  type        = list(string)
  default     = ["0.0.0.0/0"]
  nullable    = false
  validation {
    condition     = length(var.allowed_cidrs) >= 1 && length(var.allowed_cidrs) <= 20
    error_message = "allowed_cidrs is not valid. Give 1 to 20 ranges, such as 192.0.2.0/24."
  }
}

variable "marathon_username" {
  description = "The login at the dashboard and the API."
  type        = string
  default     = "admin"
  nullable    = false
  validation {
    condition     = can(regex("^(?:([A-Za-z0-9][A-Za-z0-9_.-]*)?)$", var.marathon_username))
    error_message = "marathon_username is not valid. Use letters, digits, ., _ and -."
  }
}

variable "marathon_password" {
  description = "Its password. If blank, one is generated."
  type        = string
  default     = ""
  nullable    = false
  sensitive   = true
}

variable "tls_certificate" {
  description = "The dashboard's certificate chain and then its key, as PEM. If blank, a self-signed one is made."
  type        = string
  default     = ""
  nullable    = false
  sensitive   = true
}

variable "notify" {
  description = "The URLs of a mail server, of chat webhooks, or of both, with spaces between. If blank, no message is sent."
  type        = string
  default     = ""
  nullable    = false
  sensitive   = true
}

variable "network" {
  description = "The name or id of a network. If blank, a private one is made, with a router to external_network."
  type        = string
  default     = ""
  nullable    = false
}

variable "subnet" {
  description = "The IPv4 subnet to use, if the network has more than one subnet."
  type        = string
  default     = ""
  nullable    = false
}

variable "network_cidr" {
  description = "The addresses of the private network, if one is made."
  type        = string
  default     = "10.42.0.0/22"
  nullable    = false
  validation {
    condition     = can(cidrnetmask(var.network_cidr))
    error_message = "network_cidr is not valid. Write a range such as 10.42.0.0/22."
  }
}

variable "dns_nameservers" {
  description = "The name servers of the private network, if one is made. If blank, they are the cloud's own."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "external_network" {
  description = "The public network, for the router and the floating IP."
  type        = string
  default     = ""
  nullable    = false
}

variable "floating_ip" {
  description = "Whether the cluster's one address also gets a floating IP from external_network."
  type        = bool
  default     = false
  nullable    = false
}

variable "root_only_addresses" {
  description = "Outside addresses or ranges that jobs and login users may not reach, besides the metadata service."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "server_image" {
  description = "A Debian 12, Debian 13 or Ubuntu 24.04 cloud image, or one prebuilt from it."
  type        = string
  nullable    = false
  validation {
    condition     = var.server_image != ""
    error_message = "server_image is not valid. Give it a value in terraform.tfvars."
  }
}

variable "compact" {
  description = "Whether the schedd node is also the only master. It needs 2 cores and 4 GB, and no balancers."
  type        = bool
  default     = false
  nullable    = false
}

variable "number_of_masters" {
  description = "With 3 or 5, the cluster goes on starting workers after the loss of 1 or 2."
  type        = number
  default     = 1
  nullable    = false
  validation {
    condition     = floor(var.number_of_masters) == var.number_of_masters
    error_message = "number_of_masters is not valid. Use a whole number."
  }
  validation {
    condition     = contains([1, 3, 5], var.number_of_masters)
    error_message = "number_of_masters is not valid. Use 1, 3 or 5 masters."
  }
}

variable "master_flavor" {
  description = "The masters' flavor, with 2 GB of memory or more."
  type        = string
  default     = "m1.medium"
  nullable    = false
}

variable "number_of_slaves" {
  description = "Fixed agents, which stay up on an empty queue."
  type        = number
  default     = 4
  nullable    = false
  validation {
    condition     = floor(var.number_of_slaves) == var.number_of_slaves
    error_message = "number_of_slaves is not valid. Use a whole number."
  }
  validation {
    condition     = var.number_of_slaves >= 0 && var.number_of_slaves <= 100
    error_message = "number_of_slaves is not valid. Use 0 to 100 fixed agents."
  }
}

variable "slave_flavor" {
  description = "The fixed agents' flavor."
  type        = string
  default     = "m1.small"
  nullable    = false
}

variable "schedd_flavor" {
  description = "The schedd node's flavor. If blank, it is slave_flavor."
  type        = string
  default     = ""
  nullable    = false
}

variable "number_of_loadbalancers" {
  description = "2 share a virtual IP, which needs a network of the project's. With 0, users reach the schedd node."
  type        = number
  default     = 2
  nullable    = false
  validation {
    condition     = floor(var.number_of_loadbalancers) == var.number_of_loadbalancers
    error_message = "number_of_loadbalancers is not valid. Use a whole number."
  }
  validation {
    condition     = contains([0, 2], var.number_of_loadbalancers)
    error_message = "number_of_loadbalancers is not valid. Use 0 or 2 balancers."
  }
}

variable "loadbalancer_flavor" {
  description = "The balancers' flavor."
  type        = string
  default     = "m1.small"
  nullable    = false
}

variable "availability_zone" {
  description = "The zone of every node. If blank, the cloud chooses."
  type        = string
  default     = ""
  nullable    = false
}

variable "availability_zones" {
  description = "Zones over which to spread the masters and the balancers instead."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "anti_affinity" {
  description = "Whether masters, and balancers, are on different hosts where possible, or always."
  type        = string
  default     = "soft-anti-affinity"
  nullable    = false
  validation {
    condition     = contains(["soft-anti-affinity", "anti-affinity"], var.anti_affinity)
    error_message = "anti_affinity is not valid. Use one of soft-anti-affinity, anti-affinity."
  }
}

variable "tags" {
  description = "Tags for every server."
  type        = list(string)
  default     = []
  nullable    = false
  validation {
    condition     = length(var.tags) >= 0 && length(var.tags) <= 40
    error_message = "tags is not valid. Give at most 40 tags."
  }
}

variable "boot_timeout" {
  description = "The seconds in which every node must install its software and report."
  type        = number
  default     = 1800
  nullable    = false
  validation {
    condition     = floor(var.boot_timeout) == var.boot_timeout
    error_message = "boot_timeout is not valid. Use a whole number."
  }
  validation {
    condition     = var.boot_timeout >= 60 && var.boot_timeout <= 43200
    error_message = "boot_timeout is not valid. Use 60 to 43200."
  }
}

variable "data_volume_size" {
  description = "GB for the queue, the homes and /project. It can grow, and the volume outlives the stack."
  type        = number
  default     = 50
  nullable    = false
  validation {
    condition     = floor(var.data_volume_size) == var.data_volume_size
    error_message = "data_volume_size is not valid. Use a whole number."
  }
  validation {
    condition     = var.data_volume_size >= 1 && var.data_volume_size <= 1000000
    error_message = "data_volume_size is not valid. Use 1 to 1000000."
  }
}

variable "data_volume_id" {
  description = "The id of an earlier stack's data volume, to take over its queue, users and files."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(?:([0-9a-f-]{36})?)$", var.data_volume_id))
    error_message = "data_volume_id is not valid. Give the volume's id, not its name."
  }
}

variable "home_quota" {
  description = "The most that each user's home holds, such as 20 GB. If blank, there is no limit."
  type        = string
  default     = ""
  nullable    = false
}

variable "project_folder" {
  description = "Whether the data volume has /project, a folder in which every user may write."
  type        = bool
  default     = true
  nullable    = false
}

variable "root_volume_size" {
  description = "GB of a volume for each standing node to boot from. With 0, the flavor's disk. A pool has its own key."
  type        = number
  default     = 0
  nullable    = false
  validation {
    condition     = floor(var.root_volume_size) == var.root_volume_size
    error_message = "root_volume_size is not valid. Use a whole number."
  }
  validation {
    condition     = var.root_volume_size >= 0 && var.root_volume_size <= 1000000
    error_message = "root_volume_size is not valid. Use 0 to 1000000."
  }
}

variable "scratch_volume_size" {
  description = "GB of a volume for each fixed agent's images and running jobs. With 0, they use its flavor's ephemeral disk, or else its root disk."
  type        = number
  default     = 0
  nullable    = false
  validation {
    condition     = floor(var.scratch_volume_size) == var.scratch_volume_size
    error_message = "scratch_volume_size is not valid. Use a whole number."
  }
  validation {
    condition     = var.scratch_volume_size >= 0 && var.scratch_volume_size <= 1000000
    error_message = "scratch_volume_size is not valid. Use 0 to 1000000."
  }
}

variable "volume_zone" {
  description = "Cinder's zone for data and scratch volumes. If blank, `deploy` takes availability_zone if Cinder has it."
  type        = string
  default     = ""
  nullable    = false
}

variable "cpu_x_wn" {
  description = "Cores of one worker. If this and ram_x_wn are blank, a worker fills its agent."
  type        = string
  default     = ""
  nullable    = false
}

variable "ram_x_wn" {
  description = "Memory of one worker, in MiB or with a unit. If blank, it gets its share of the agent's."
  type        = string
  default     = ""
  nullable    = false
}

variable "docker_cpu_x_wn" {
  description = "Cores that Mesos reserves for a worker, which may be a fraction. If blank, it is cpu_x_wn."
  type        = string
  default     = ""
  nullable    = false
}

variable "docker_ram_x_wn" {
  description = "Memory that Mesos reserves for a worker. If blank, it is ram_x_wn."
  type        = string
  default     = ""
  nullable    = false
}

variable "number_of_wn_instances" {
  description = "Workers that stay up on an empty queue. More start when jobs wait."
  type        = number
  default     = 0
  nullable    = false
  validation {
    condition     = floor(var.number_of_wn_instances) == var.number_of_wn_instances
    error_message = "number_of_wn_instances is not valid. Use a whole number."
  }
  validation {
    condition     = var.number_of_wn_instances >= 0 && var.number_of_wn_instances <= 1000000
    error_message = "number_of_wn_instances is not valid. Use 0 to 1000000."
  }
}

variable "max_workers" {
  description = "The most workers at one time. If blank, the setting of this name applies."
  type        = string
  default     = ""
  nullable    = false
}

variable "worker_idle_timeout" {
  description = "A worker with no job for this long, such as 10m, retires. If blank, the setting of this name applies."
  type        = string
  default     = ""
  nullable    = false
}

variable "job_lease" {
  description = "How long a job outlives a silent schedd or agent. If blank, the setting of this name applies."
  type        = string
  default     = ""
  nullable    = false
}

variable "worker_image" {
  description = "A Docker image with HTCondor and a shell. Each agent makes the default one from its own system. With `\"\"`, HTCondor's own from Docker Hub."
  type        = string
  default     = "localhost/condor-mesos-worker"
  nullable    = false
}

variable "settings" {
  description = "Any other setting that `condor-mesos config sample` lists, by name."
  type        = any
  default     = {}
  nullable    = false
  sensitive   = true
  validation {
    condition     = can(keys(var.settings))
    error_message = "settings is not valid. Write a map, such as { name = value }."
  }
}

variable "shared_homes" {
  description = "Whether workers mount the homes through NFS, and run each job as its owner."
  type        = bool
  default     = true
  nullable    = false
}

variable "shared_mounts" {
  description = "More folders for the schedd node and the workers, by path, such as `{/data: 'nfs.example.org:/data'}`."
  type        = any
  default     = {}
  nullable    = false
  sensitive   = true
  validation {
    condition     = can(keys(var.shared_mounts))
    error_message = "shared_mounts is not valid. Write a map, such as { name = value }."
  }
}

variable "container_jobs" {
  description = "Whether jobs may run in containers of their own. It lifts the workers' seccomp and AppArmor profiles."
  type        = bool
  default     = false
  nullable    = false
}

variable "default_memory" {
  description = "Memory for each core of a job that asks for none, such as 2 GB. If blank, it is a core's share of a worker."
  type        = string
  default     = ""
  nullable    = false
}

variable "max_cores_per_user" {
  description = "The most cores that one user's jobs hold. If blank, there is no limit."
  type        = string
  default     = ""
  nullable    = false
}

variable "max_job_runtime" {
  description = "A job that runs for longer, such as 3d, is held. If blank, there is no limit."
  type        = string
  default     = ""
  nullable    = false
}

variable "object_storage" {
  description = "The S3 endpoint for jobs' s3:// URLs, such as https://s3.example.org. If blank, such URLs do not work."
  type        = string
  default     = ""
  nullable    = false
}

variable "object_storage_region" {
  description = "The region for which requests to it are signed. If blank, it is us-east-1."
  type        = string
  default     = ""
  nullable    = false
}

variable "object_storage_ca_certificate" {
  description = "Its CA as PEM, if the workers' image does not trust it."
  type        = string
  default     = ""
  nullable    = false
}

variable "extra_schedd_config" {
  description = "HTCondor configuration for the schedd, the collector and the negotiator."
  type        = string
  default     = ""
  nullable    = false
}

variable "extra_worker_config" {
  description = "HTCondor configuration for workers."
  type        = string
  default     = ""
  nullable    = false
}

variable "pools" {
  description = "Pools of VMs that follow the queue, by name, such as `{cpu: {flavor: m1.large, max: 20}}`."
  type        = any
  default     = {}
  nullable    = false
  validation {
    condition     = can(keys(var.pools))
    error_message = "pools is not valid. Write a map, such as { name = value }."
  }
}

variable "application_credential_id" {
  description = "An application credential of the user who creates the stack. Only the masters get it."
  type        = string
  default     = ""
  nullable    = false
}

variable "application_credential_secret" {
  description = "Its secret."
  type        = string
  default     = ""
  nullable    = false
  sensitive   = true
}

variable "cvmfs_repositories" {
  description = "Repositories for workers and the schedd node. With none here or in ams_repo_*, CVMFS is not installed."
  type        = list(string)
  default     = ["ams.cern.ch", "sft.cern.ch"]
  nullable    = false
}

variable "ams_default_squid" {
  description = "The host of an outside squid. If blank, clients fetch directly."
  type        = string
  default     = ""
  nullable    = false
}

variable "ams_default_squid_port" {
  description = "Its port."
  type        = string
  default     = "3128"
  nullable    = false
}

variable "ams_use_local_squid" {
  description = "Whether to run a squid on the schedd node, and use it first."
  type        = bool
  default     = false
  nullable    = false
}

variable "ams_repo_repository_name" {
  description = "One more repository, with a server and a key of its own."
  type        = string
  default     = ""
  nullable    = false
}

variable "ams_repo_server_url" {
  description = "Its CVMFS_SERVER_URL."
  type        = string
  default     = ""
  nullable    = false
}

variable "ams_repo_http_proxy" {
  description = "Its CVMFS_HTTP_PROXY. If blank, it is that of the other repositories."
  type        = string
  default     = ""
  nullable    = false
}

variable "ams_repo_public_key_path" {
  description = "Where its key is written, below /etc/cvmfs. If blank, it is /etc/cvmfs/keys/NAME.pub."
  type        = string
  default     = ""
  nullable    = false
}

variable "ams_repo_public_key" {
  description = "Its key, as PEM."
  type        = string
  default     = ""
  nullable    = false
}

variable "ams_repo_public_key_url" {
  description = "A URL from which to take the key instead."
  type        = string
  default     = ""
  nullable    = false
}

variable "packages" {
  description = "More packages of the image's distribution, for the schedd node and the default worker image."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "automatic_updates" {
  description = "Whether the nodes install the system's updates and reboot, one at a time, within maintenance_window."
  type        = bool
  default     = false
  nullable    = false
}

variable "mirror" {
  description = "The URL of a mirror for every download of the nodes, which holds https://HOST/PATH as HOST/PATH."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(?:(https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9_./~-]*)?)?)$", var.mirror))
    error_message = "mirror is not valid. Write a URL such as http://mirror.example.org/pool, with no login in it."
  }
}

variable "proxy" {
  description = "The URL of an HTTP proxy for every download of the nodes."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(?:(https?://[A-Za-z0-9.-]+(:[0-9]+)?/?)?)$", var.proxy))
    error_message = "proxy is not valid. Write a URL such as http://proxy.example.org:3128, with no login in it."
  }
}

variable "mesos_source" {
  description = "Apache's last release, 1.11.0, or Clusterd's package, which has not been tested."
  type        = string
  default     = "apache"
  nullable    = false
  validation {
    condition     = contains(["clusterd", "apache"], var.mesos_source)
    error_message = "mesos_source is not valid. Use one of clusterd, apache."
  }
}

variable "condor_source" {
  description = "Debian 13's packages of 23.9.6, or HTCondor's own repository, which has not been tested."
  type        = string
  default     = "debian"
  nullable    = false
  validation {
    condition     = contains(["htcondor", "debian"], var.condor_source)
    error_message = "condor_source is not valid. Use one of htcondor, debian."
  }
}

variable "consul_source" {
  description = "The release 1.7.3, or HashiCorp's repository, which has not been tested."
  type        = string
  default     = "legacy"
  nullable    = false
  validation {
    condition     = contains(["hashicorp", "legacy"], var.consul_source)
    error_message = "consul_source is not valid. Use one of hashicorp, legacy."
  }
}

variable "package_sources" {
  description = "Another repository, key_url, fingerprint or version for clusterd, htcondor, hashicorp, cvmfs, nvidia or cuda."
  type        = any
  default     = {}
  nullable    = false
  validation {
    condition     = can(keys(var.package_sources))
    error_message = "package_sources is not valid. Write a map, such as { name = value }."
  }
}

variable "package_url" {
  description = "The URL of a condor-mesos wheel, ending in `#sha256=...`, to install instead of the stack's own copy."
  type        = string
  default     = ""
  nullable    = false
  validation {
    condition     = can(regex("^(?:(https?://\\S+\\.whl#sha256=[0-9a-f]{64})?)$", var.package_url))
    error_message = "package_url is not valid. Write URL.whl#sha256=CHECKSUM."
  }
}

variable "pip_index_url" {
  description = "An index of Python packages, to use instead of PyPI and of the one in `mirror`."
  type        = string
  default     = ""
  nullable    = false
}

variable "cloud_auth_url" {
  description = "Keystone's address for the nodes. If blank, `deploy` takes your login's. Without `deploy`, Heat chooses."
  type        = string
  default     = ""
  nullable    = false
}

variable "cloud_region" {
  description = "The region for the nodes. If blank, `deploy` takes your login's. Without `deploy`, Heat chooses."
  type        = string
  default     = ""
  nullable    = false
}

variable "cloud_ca_certificate" {
  description = "The CA of the cloud's own API as PEM, if the image does not trust it. If blank, `deploy` takes your login's."
  type        = string
  default     = ""
  nullable    = false
}

locals {
  parameters = {
    ssh_key_name                  = var.ssh_key_name
    admin_user                    = var.admin_user
    allowed_cidrs                 = var.allowed_cidrs
    marathon_username             = var.marathon_username
    marathon_password             = var.marathon_password
    tls_certificate               = var.tls_certificate
    notify                        = var.notify
    network                       = var.network
    subnet                        = var.subnet
    network_cidr                  = var.network_cidr
    dns_nameservers               = var.dns_nameservers
    external_network              = var.external_network
    floating_ip                   = var.floating_ip
    root_only_addresses           = var.root_only_addresses
    server_image                  = var.server_image
    compact                       = var.compact
    number_of_masters             = var.number_of_masters
    master_flavor                 = var.master_flavor
    number_of_slaves              = var.number_of_slaves
    slave_flavor                  = var.slave_flavor
    schedd_flavor                 = var.schedd_flavor
    number_of_loadbalancers       = var.number_of_loadbalancers
    loadbalancer_flavor           = var.loadbalancer_flavor
    availability_zone             = var.availability_zone
    availability_zones            = var.availability_zones
    anti_affinity                 = var.anti_affinity
    tags                          = var.tags
    boot_timeout                  = var.boot_timeout
    data_volume_size              = var.data_volume_size
    data_volume_id                = var.data_volume_id
    home_quota                    = var.home_quota
    project_folder                = var.project_folder
    root_volume_size              = var.root_volume_size
    scratch_volume_size           = var.scratch_volume_size
    volume_zone                   = var.volume_zone
    cpu_x_wn                      = var.cpu_x_wn
    ram_x_wn                      = var.ram_x_wn
    docker_cpu_x_wn               = var.docker_cpu_x_wn
    docker_ram_x_wn               = var.docker_ram_x_wn
    number_of_wn_instances        = var.number_of_wn_instances
    max_workers                   = var.max_workers
    worker_idle_timeout           = var.worker_idle_timeout
    job_lease                     = var.job_lease
    worker_image                  = var.worker_image
    settings                      = var.settings
    shared_homes                  = var.shared_homes
    shared_mounts                 = var.shared_mounts
    container_jobs                = var.container_jobs
    default_memory                = var.default_memory
    max_cores_per_user            = var.max_cores_per_user
    max_job_runtime               = var.max_job_runtime
    object_storage                = var.object_storage
    object_storage_region         = var.object_storage_region
    object_storage_ca_certificate = var.object_storage_ca_certificate
    extra_schedd_config           = var.extra_schedd_config
    extra_worker_config           = var.extra_worker_config
    pools                         = var.pools
    application_credential_id     = var.application_credential_id
    application_credential_secret = var.application_credential_secret
    cvmfs_repositories            = var.cvmfs_repositories
    ams_default_squid             = var.ams_default_squid
    ams_default_squid_port        = var.ams_default_squid_port
    ams_use_local_squid           = var.ams_use_local_squid
    ams_repo_repository_name      = var.ams_repo_repository_name
    ams_repo_server_url           = var.ams_repo_server_url
    ams_repo_http_proxy           = var.ams_repo_http_proxy
    ams_repo_public_key_path      = var.ams_repo_public_key_path
    ams_repo_public_key           = var.ams_repo_public_key
    ams_repo_public_key_url       = var.ams_repo_public_key_url
    packages                      = var.packages
    automatic_updates             = var.automatic_updates
    mirror                        = var.mirror
    proxy                         = var.proxy
    mesos_source                  = var.mesos_source
    condor_source                 = var.condor_source
    consul_source                 = var.consul_source
    package_sources               = var.package_sources
    package_url                   = var.package_url
    pip_index_url                 = var.pip_index_url
    cloud_auth_url                = var.cloud_auth_url
    cloud_region                  = var.cloud_region
    cloud_ca_certificate          = var.cloud_ca_certificate
  }
  fixed_parameters = {
    admin_user              = var.admin_user
    network                 = var.network
    subnet                  = var.subnet
    network_cidr            = var.network_cidr
    compact                 = var.compact
    number_of_masters       = var.number_of_masters
    number_of_loadbalancers = var.number_of_loadbalancers
    anti_affinity           = var.anti_affinity
    data_volume_id          = var.data_volume_id
    volume_zone             = var.volume_zone
    cloud_ca_certificate    = var.cloud_ca_certificate
  }
}
