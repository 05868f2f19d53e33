heat_template_version: 2021-04-16  # Its `if` can leave a property out, as `image` must be beside a root volume.

description: >
  condor-mesos: an HTCondor pool on Mesos that follows its queue. It has Mesos masters, agents that run workers in
  Docker, a schedd node where users log in and submit, and two balancers on one virtual IP.

parameter_groups:
  - label: Access
    parameters: [ssh_key_name, admin_user, allowed_cidrs, marathon_username, marathon_password, tls_certificate,
                 notify]
  - label: Network
    parameters: [network, subnet, network_cidr, dns_nameservers, external_network, floating_ip, root_only_addresses]
  - label: Machines
    parameters: [server_image, compact, number_of_masters, master_flavor, number_of_slaves, slave_flavor, schedd_flavor,
                 number_of_loadbalancers, loadbalancer_flavor, availability_zone, availability_zones, anti_affinity,
                 tags, boot_timeout]
  - label: Volumes
    parameters: [data_volume_size, data_volume_id, home_quota, project_folder, root_volume_size, scratch_volume_size,
                 volume_zone]
  - label: Workers
    parameters: [cpu_x_wn, ram_x_wn, docker_cpu_x_wn, docker_ram_x_wn, number_of_wn_instances, max_workers,
                 worker_idle_timeout, job_lease, worker_image, settings]
  - label: Jobs
    parameters: [shared_homes, shared_mounts, container_jobs, default_memory, max_cores_per_user, max_job_runtime,
                 object_storage, object_storage_region, object_storage_ca_certificate,
                 extra_schedd_config, extra_worker_config]
  - label: Pools
    parameters: [pools, application_credential_id, application_credential_secret]
  - label: CVMFS
    parameters: [cvmfs_repositories, ams_default_squid, ams_default_squid_port, ams_use_local_squid,
                 ams_repo_repository_name, ams_repo_server_url, ams_repo_http_proxy, ams_repo_public_key_path,
                 ams_repo_public_key, ams_repo_public_key_url]
  - label: Software
    parameters: [packages, automatic_updates, mirror, proxy, pip_index_url, mesos_source, condor_source, consul_source,
                 package_sources, package_url, cloud_auth_url, cloud_region, cloud_ca_certificate, update_id]

parameters:
  ssh_key_name:
    type: string
    description: The key pair with which the operator logs in.
    constraints: [custom_constraint: nova.keypair]
  admin_user:
    type: string
    description: The operator's account on every node. It has sudo, and can submit jobs.
    default: manager
    tags: [fixed]
    constraints:
      - allowed_pattern: "(?!(worker-.*|slot1_.*|framework|condor|condor_mesos|consul|root|nobody)$)[a-z][a-z0-9_-]{0,31}"
        description: Use lower-case letters, digits, _ and -, and no name that the system or HTCondor has.
  allowed_cidrs:
    type: comma_delimited_list
    description: The IPv4 ranges that may reach ssh (31042), remote submit (9618) and the dashboard (8443).
    default: [0.0.0.0/0]
    constraints: [{length: {min: 1, max: 20}, description: "Give 1 to 20 ranges, such as 192.0.2.0/24."}]
  marathon_username:
    type: string
    description: The login at the dashboard and the API.
    default: admin
    constraints: [{allowed_pattern: "([A-Za-z0-9][A-Za-z0-9_.-]*)?", description: "Use letters, digits, ., _ and -."}]
  marathon_password:
    type: string
    description: Its password. If blank, one is generated.
    default: ""
    hidden: true
  tls_certificate:
    type: string
    description: The dashboard's certificate chain and then its key, as PEM. If blank, a self-signed one is made.
    default: ""
    hidden: true
  notify:
    type: string
    description: The URLs of a mail server, of chat webhooks, or of both, with spaces between. If blank, no message is sent.
    default: ""
    hidden: true

  network:
    type: string
    description: The name or id of a network. If blank, a private one is made, with a router to external_network.
    default: ""
    tags: [fixed]
  subnet:
    type: string
    description: The IPv4 subnet to use, if the network has more than one subnet.
    default: ""
    tags: [fixed]
  network_cidr:
    type: string
    description: The addresses of the private network, if one is made.
    default: 10.42.0.0/22
    tags: [fixed]
    constraints: [custom_constraint: net_cidr]
  dns_nameservers:
    type: comma_delimited_list
    description: The name servers of the private network, if one is made. If blank, they are the cloud's own.
    default: []
  external_network:
    type: string
    description: The public network, for the router and the floating IP.
    default: ""
  floating_ip:
    type: boolean
    description: Whether the cluster's one address also gets a floating IP from external_network.
    default: false
  root_only_addresses:
    type: comma_delimited_list
    description: Outside addresses or ranges that jobs and login users may not reach, besides the metadata service.
    default: []

  server_image:
    type: string
    description: A Debian 12, Debian 13 or Ubuntu 24.04 cloud image, or one prebuilt from it.
    constraints: [custom_constraint: glance.image]
  compact:
    type: boolean
    description: Whether the schedd node is also the only master. It needs 2 cores and 4 GB, and no balancers.
    default: false
    tags: [fixed]
  number_of_masters:
    type: number
    description: With 3 or 5, the cluster goes on starting workers after the loss of 1 or 2.
    default: 1
    tags: [fixed]
    constraints: [{allowed_values: [1, 3, 5], description: "Use 1, 3 or 5 masters."}]
  master_flavor:
    type: string
    description: The masters' flavor, with 2 GB of memory or more.
    default: m1.medium
    constraints: [custom_constraint: nova.flavor]
  number_of_slaves:
    type: number
    description: Fixed agents, which stay up on an empty queue.
    default: 4
    constraints: [{range: {min: 0, max: 100}, description: "Use 0 to 100 fixed agents."}]
  slave_flavor:
    type: string
    description: The fixed agents' flavor.
    default: m1.small
  schedd_flavor:
    type: string
    description: The schedd node's flavor. If blank, it is slave_flavor.
    default: ""
  number_of_loadbalancers:
    type: number
    description: 2 share a virtual IP, which needs a network of the project's. With 0, users reach the schedd node.
    default: 2
    tags: [fixed]
    constraints: [{allowed_values: [0, 2], description: Use 0 or 2 balancers.}]
  loadbalancer_flavor:
    type: string
    description: The balancers' flavor.
    default: m1.small
  availability_zone:
    type: string
    description: The zone of every node. If blank, the cloud chooses.
    default: ""
  availability_zones:
    type: comma_delimited_list
    description: Zones over which to spread the masters and the balancers instead.
    default: []
  anti_affinity:
    type: string
    description: Whether masters, and balancers, are on different hosts where possible, or always.
    default: soft-anti-affinity
    tags: [fixed]
    constraints: [allowed_values: [soft-anti-affinity, anti-affinity]]
  tags:
    type: comma_delimited_list
    description: Tags for every server.
    default: []
    constraints: [{length: {max: 40}, description: Give at most 40 tags.}]
  boot_timeout:
    type: number
    description: The seconds in which every node must install its software and report.
    default: 1800
    constraints: [range: {min: 60, max: 43200}]

  data_volume_size:
    type: number
    description: GB for the queue, the homes and /project. It can grow, and the volume outlives the stack.
    default: 50
    constraints: [range: {min: 1, max: 1000000}]
  data_volume_id:
    type: string
    description: The id of an earlier stack's data volume, to take over its queue, users and files.
    default: ""
    tags: [fixed]
    immutable: true  # Only here, since Heat also takes a blank, or a number given as text, for a change.
    constraints: [{allowed_pattern: "([0-9a-f-]{36})?", description: "Give the volume's id, not its name."}]
  home_quota:
    type: string
    description: The most that each user's home holds, such as 20 GB. If blank, there is no limit.
    default: ""
  project_folder:
    type: boolean
    description: Whether the data volume has /project, a folder in which every user may write.
    default: true
  root_volume_size:
    type: number
    description: GB of a volume for each standing node to boot from. With 0, the flavor's disk. A pool has its own key.
    default: 0
    constraints: [range: {min: 0, max: 1000000}]
  scratch_volume_size:
    type: number
    description: GB of a volume for each fixed agent's images and running jobs. With 0, they use its flavor's ephemeral disk, or else its root disk.
    default: 0
    constraints: [range: {min: 0, max: 1000000}]
  volume_zone:
    type: string
    description: Cinder's zone for data and scratch volumes. If blank, `deploy` takes availability_zone if Cinder has it.
    default: ""
    tags: [fixed]
    immutable: true  # Heat would replace the data volume.

  cpu_x_wn:
    type: string
    description: Cores of one worker. If this and ram_x_wn are blank, a worker fills its agent.
    default: ""
  ram_x_wn:
    type: string
    description: Memory of one worker, in MiB or with a unit. If blank, it gets its share of the agent's.
    default: ""
  docker_cpu_x_wn:
    type: string
    description: Cores that Mesos reserves for a worker, which may be a fraction. If blank, it is cpu_x_wn.
    default: ""
  docker_ram_x_wn:
    type: string
    description: Memory that Mesos reserves for a worker. If blank, it is ram_x_wn.
    default: ""
  number_of_wn_instances:
    type: number
    description: Workers that stay up on an empty queue. More start when jobs wait.
    default: 0
    constraints: [range: {min: 0, max: 1000000}]
  max_workers:
    type: string
    description: The most workers at one time. If blank, the setting of this name applies.
    default: ""
  worker_idle_timeout:
    type: string
    description: A worker with no job for this long, such as 10m, retires. If blank, the setting of this name applies.
    default: ""
  job_lease:
    type: string
    description: How long a job outlives a silent schedd or agent. If blank, the setting of this name applies.
    default: ""
  worker_image:
    type: string
    description: >-
      A Docker image with HTCondor and a shell. Each agent makes the default one from its own system.
      With `""`, HTCondor's own from Docker Hub.
    default: localhost/condor-mesos-worker
  settings:
    type: json
    description: Any other setting that `condor-mesos config sample` lists, by name.
    default: {}
    hidden: true

  shared_homes:
    type: boolean
    description: Whether workers mount the homes through NFS, and run each job as its owner.
    default: true
  shared_mounts:
    type: json
    description: "More folders for the schedd node and the workers, by path, such as `{/data: 'nfs.example.org:/data'}`."
    default: {}
    hidden: true
  container_jobs:
    type: boolean
    description: Whether jobs may run in containers of their own. It lifts the workers' seccomp and AppArmor profiles.
    default: false
  default_memory:
    type: string
    description: Memory for each core of a job that asks for none, such as 2 GB. If blank, it is a core's share of a worker.
    default: ""
  max_cores_per_user:
    type: string
    description: The most cores that one user's jobs hold. If blank, there is no limit.
    default: ""
  max_job_runtime:
    type: string
    description: A job that runs for longer, such as 3d, is held. If blank, there is no limit.
    default: ""
  object_storage:
    type: string
    description: The S3 endpoint for jobs' s3:// URLs, such as https://s3.example.org. If blank, such URLs do not work.
    default: ""
  object_storage_region:
    type: string
    description: The region for which requests to it are signed. If blank, it is us-east-1.
    default: ""
  object_storage_ca_certificate:
    type: string
    description: Its CA as PEM, if the workers' image does not trust it.
    default: ""
  extra_schedd_config:
    type: string
    description: HTCondor configuration for the schedd, the collector and the negotiator.
    default: ""
  extra_worker_config:
    type: string
    description: HTCondor configuration for workers.
    default: ""

  pools:
    type: json
    description: "Pools of VMs that follow the queue, by name, such as `{cpu: {flavor: m1.large, max: 20}}`."
    default: {}
  application_credential_id:
    type: string
    description: An application credential of the user who creates the stack. Only the masters get it.
    default: ""
  application_credential_secret:
    type: string
    description: Its secret.
    default: ""
    hidden: true

  cvmfs_repositories:
    type: comma_delimited_list
    description: Repositories for workers and the schedd node. With none here or in ams_repo_*, CVMFS is not installed.
    default: [ams.cern.ch, sft.cern.ch]
  ams_default_squid:
    type: string
    description: The host of an outside squid. If blank, clients fetch directly.
    default: ""
  ams_default_squid_port:
    type: string
    description: Its port.
    default: "3128"
  ams_use_local_squid:
    type: boolean
    description: Whether to run a squid on the schedd node, and use it first.
    default: false
  ams_repo_repository_name:
    type: string
    description: One more repository, with a server and a key of its own.
    default: ""
  ams_repo_server_url:
    type: string
    description: Its CVMFS_SERVER_URL.
    default: ""
  ams_repo_http_proxy:
    type: string
    description: Its CVMFS_HTTP_PROXY. If blank, it is that of the other repositories.
    default: ""
  ams_repo_public_key_path:
    type: string
    description: Where its key is written, below /etc/cvmfs. If blank, it is /etc/cvmfs/keys/NAME.pub.
    default: ""
  ams_repo_public_key:
    type: string
    description: Its key, as PEM.
    default: ""
  ams_repo_public_key_url:
    type: string
    description: A URL from which to take the key instead.
    default: ""

  packages:
    type: comma_delimited_list
    description: More packages of the image's distribution, for the schedd node and the default worker image.
    default: []
  automatic_updates:
    type: boolean
    description: Whether the nodes install the system's updates and reboot, one at a time, within maintenance_window.
    default: false
  mirror:
    type: string
    description: The URL of a mirror for every download of the nodes, which holds https://HOST/PATH as HOST/PATH.
    default: ""
    constraints:
      - allowed_pattern: "(https?://[A-Za-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9_./~-]*)?)?"
        description: Write a URL such as http://mirror.example.org/pool, with no login in it.
  proxy:
    type: string
    description: The URL of an HTTP proxy for every download of the nodes.
    default: ""
    constraints:
      - allowed_pattern: "(https?://[A-Za-z0-9.-]+(:[0-9]+)?/?)?"
        description: Write a URL such as http://proxy.example.org:3128, with no login in it.
  mesos_source:
    type: string
    description: Apache's last release, 1.11.0, or Clusterd's package, which has not been tested.
    default: apache
    constraints: [allowed_values: [clusterd, apache]]
  condor_source:
    type: string
    description: Debian 13's packages of 23.9.6, or HTCondor's own repository, which has not been tested.
    default: debian
    constraints: [allowed_values: [htcondor, debian]]
  consul_source:
    type: string
    description: The release 1.7.3, or HashiCorp's repository, which has not been tested.
    default: legacy
    constraints: [allowed_values: [hashicorp, legacy]]
  package_sources:
    type: json
    description: >-
      Another repository, key_url, fingerprint or version for clusterd, htcondor, hashicorp, cvmfs, nvidia or cuda.
    default: {}
  package_url:
    type: string
    description: The URL of a condor-mesos wheel, ending in `#sha256=...`, to install instead of the stack's own copy.
    default: ""
    constraints:
      - {allowed_pattern: "(https?://\\S+\\.whl#sha256=[0-9a-f]{64})?", description: "Write URL.whl#sha256=CHECKSUM."}
  pip_index_url:
    type: string
    description: An index of Python packages, to use instead of PyPI and of the one in `mirror`.
    default: ""
  cloud_auth_url:
    type: string
    description: Keystone's address for the nodes. If blank, `deploy` takes your login's. Without `deploy`, Heat chooses.
    default: ""
  cloud_region:
    type: string
    description: The region for the nodes. If blank, `deploy` takes your login's. Without `deploy`, Heat chooses.
    default: ""
  cloud_ca_certificate:
    type: string
    description: The CA of the cloud's own API as PEM, if the image does not trust it. If blank, `deploy` takes your login's.
    default: ""
    tags: [fixed]
  update_id:
    type: string
    description: Leave it out. `deploy` gives each update another, so that every node applies it and reports.
    default: ""
    hidden: true

conditions:
  new_network: {equals: [{get_param: network}, ""]}
  any_subnet: {equals: [{get_param: subnet}, ""]}
  floating: {get_param: floating_ip}
  balanced: {not: {equals: [{get_param: number_of_loadbalancers}, 0]}}
  compact: {get_param: compact}
  separate_master: {not: compact}
  three_masters: {not: {equals: [{get_param: number_of_masters}, 1]}}
  five_masters: {equals: [{get_param: number_of_masters}, 5]}
  new_volume: {equals: [{get_param: data_volume_id}, ""]}
  flavor_disk: {equals: [{get_param: root_volume_size}, 0]}
  no_scratch: {equals: [{get_param: scratch_volume_size}, 0]}
  shared_flavor: {equals: [{get_param: schedd_flavor}, ""]}
  generated_password: {equals: [{get_param: marathon_password}, ""]}
  zoned_volumes: {not: {equals: [{get_param: volume_zone}, ""]}}
  updating: {get_param: automatic_updates}
  own_keystone: {not: {equals: [{get_param: cloud_auth_url}, ""]}}
  own_region: {not: {equals: [{get_param: cloud_region}, ""]}}

resources:
  # Heat pauses for a second before each resource that depends on nothing.
  start: {type: OS::Heat::None}

  # ---- Secrets

  zookeeper_secret: &secret {type: OS::Heat::RandomString, depends_on: start, properties: {length: 40}}
  framework_secret: *secret
  agent_secret: *secret
  consul_admin_secret: *secret
  consul_member_secret: *secret
  signing_secret: *secret
  tls_secret: *secret
  api_secret: *secret
  updates_secret: *secret

  # ---- Network

  private_network:
    type: OS::Neutron::Net
    condition: new_network
    properties: {name: {get_param: OS::stack_name}}
  private_subnet:
    type: OS::Neutron::Subnet
    condition: new_network
    properties:
      network: {get_resource: private_network}
      cidr: {get_param: network_cidr}
      dns_nameservers: {get_param: dns_nameservers}
  router:
    type: OS::Neutron::Router
    condition: new_network
    properties: {external_gateway_info: {network: {get_param: external_network}}}
  router_interface:
    type: OS::Neutron::RouterInterface
    condition: new_network
    properties: {router: {get_resource: router}, subnet: {get_resource: private_subnet}}

  # The masters, the agents and the schedd node.
  member_group:
    type: OS::Neutron::SecurityGroup
    depends_on: start
    properties:
      description: Consul's gossip
      rules:
        - {protocol: tcp, port_range_min: 8301, port_range_max: 8301, remote_mode: remote_group_id}
        - {protocol: udp, port_range_min: 8301, port_range_max: 8301, remote_mode: remote_group_id}
  entry_group:
    type: OS::Neutron::SecurityGroup
    depends_on: start
    properties:
      description: ssh, remote submit and the dashboard
      rules:
        repeat:
          for_each: {<port>: ["31042", "9618", "8443"], <cidr>: {get_param: allowed_cidrs}}
          template: {protocol: tcp, port_range_min: <port>, port_range_max: <port>, remote_ip_prefix: <cidr>}
  balancer_group:
    type: OS::Neutron::SecurityGroup
    depends_on: start
    properties: {description: VRRP and ssh}
  schedd_group:
    type: OS::Neutron::SecurityGroup
    properties:
      description: ssh, HTCondor, squid, NFS and users' programs
      rules:
        - <<: &from_balancers
            {protocol: tcp, remote_mode: remote_group_id, remote_group_id: {get_resource: balancer_group}}
          port_range_min: 22
          port_range_max: 22
        - {<<: *from_balancers, port_range_min: 9618, port_range_max: 9618}
        - <<: &from_members {protocol: tcp, remote_mode: remote_group_id, remote_group_id: {get_resource: member_group}}
          port_range_min: 9618
          port_range_max: 9618
        - {<<: *from_members, port_range_min: 3128, port_range_max: 3128}
        - {<<: *from_members, port_range_min: 2049, port_range_max: 2049}
        - {<<: *from_members, port_range_min: 30000, port_range_max: 60999}
  master_group:
    type: OS::Neutron::SecurityGroup
    properties:
      description: ssh, ZooKeeper, Mesos, Consul and the API
      rules:
        - <<: &from_schedd {protocol: tcp, remote_mode: remote_group_id, remote_group_id: {get_resource: schedd_group}}
          port_range_min: 22
          port_range_max: 22
        - {protocol: tcp, port_range_min: 2888, port_range_max: 2888, remote_mode: remote_group_id}
        - {protocol: tcp, port_range_min: 3888, port_range_max: 3888, remote_mode: remote_group_id}
        - {<<: *from_members, port_range_min: 2181, port_range_max: 2181}
        - {<<: *from_members, port_range_min: 5050, port_range_max: 5050}
        - {<<: *from_members, port_range_min: 8300, port_range_max: 8300}
        - {<<: *from_members, port_range_min: 8080, port_range_max: 8080}
        - {<<: *from_balancers, port_range_min: 8080, port_range_max: 8080}
  agent_group:
    type: OS::Neutron::SecurityGroup
    properties:
      description: ssh, Mesos, and the ports that workers and users' programs pick
      rules:
        - {<<: *from_schedd, port_range_min: 22, port_range_max: 22}
        - {<<: *from_schedd, port_range_min: 30000, port_range_max: 60999}
        - {protocol: tcp, port_range_min: 30000, port_range_max: 60999, remote_mode: remote_group_id}
        - {<<: *from_schedd, remote_group_id: {get_resource: master_group}, port_range_min: 5051, port_range_max: 5052}
  balancer_vrrp:
    type: OS::Neutron::SecurityGroupRule
    properties:
      security_group: {get_resource: balancer_group}
      remote_group: {get_resource: balancer_group}
      protocol: "112"
  balancer_ssh:
    type: OS::Neutron::SecurityGroupRule
    properties:
      security_group: {get_resource: balancer_group}
      remote_group: {get_resource: schedd_group}
      protocol: tcp
      port_range_min: 22
      port_range_max: 22

  # Ports are made first and outlive their servers, so every node knows the others' addresses for good.
  virtual_ip:
    type: OS::Neutron::Port
    condition: balanced
    depends_on: [start, router_interface]
    properties: &port
      network: &network {if: [new_network, {get_resource: private_network}, {get_param: network}]}
      fixed_ips:
        if:
          - new_network
          - [subnet: {get_resource: private_subnet}]
          - {if: [any_subnet, [], [subnet: {get_param: subnet}]]}
      security_groups: []
  balancer-0-port: &balancer_port
    type: OS::Neutron::Port
    condition: balanced
    properties:
      <<: *port
      security_groups: [get_resource: balancer_group, get_resource: entry_group]
      allowed_address_pairs: [ip_address: &virtual_ip {get_attr: [virtual_address, value]}]
  balancer-1-port: *balancer_port
  schedd-port:
    type: OS::Neutron::Port
    depends_on: router_interface
    properties:
      <<: *port
      security_groups:
        list_concat:
          - [get_resource: member_group, get_resource: schedd_group]
          - {if: [balanced, [], [get_resource: entry_group]]}
          - {if: [compact, [get_resource: master_group], []]}
  master-0-port: &master_port
    type: OS::Neutron::Port
    condition: separate_master
    depends_on: router_interface
    properties: {<<: *port, security_groups: [get_resource: member_group, get_resource: master_group]}
  master-1-port: {<<: *master_port, condition: three_masters}
  master-2-port: {<<: *master_port, condition: three_masters}
  master-3-port: {<<: *master_port, condition: five_masters}
  master-4-port: {<<: *master_port, condition: five_masters}
  public_ip:
    type: OS::Neutron::FloatingIP
    condition: floating
    properties:
      floating_network: {get_param: external_network}
      port_id: {if: [balanced, {get_resource: virtual_ip}, {get_resource: schedd-port}]}

  data_volume:
    type: OS::Cinder::Volume
    condition: new_volume
    depends_on: start
    deletion_policy: Retain
    properties:
      name: {list_join: ["-", [get_param: OS::stack_name, data]]}
      description: The queue and the homes of a condor-mesos cluster
      size: {get_param: data_volume_size}
      availability_zone: {if: [zoned_volumes, {get_param: volume_zone}]}
      metadata: {condor-mesos: {get_param: OS::stack_id}}

  # ---- Derived values
  # A Heat that runs on threads fails when it parses two yaql expressions at once, so each waits for the last.

  zones:
    type: OS::Heat::Value
    depends_on: start
    properties:
      value:
        yaql:
          expression: ($.data.several.select($.trim()).where($ != '').toList() or [$.data.one]).toList() * 5
          data: {several: {get_param: availability_zones}, one: {get_param: availability_zone}}
  virtual_address:  # On a dual-stack network, a port's first address may be IPv6.
    type: OS::Heat::Value
    depends_on: zones
    properties:
      value:
        yaql:
          expression: coalesce($.data, []).select($.ip_address).where('.' in $).first('')
          data: {if: [balanced, {get_attr: [virtual_ip, fixed_ips]}, []]}
  addresses:
    type: OS::Heat::Value
    depends_on: virtual_address
    properties:
      value:
        yaql:
          expression: >-
            $.data.items().toDict($[0], $[1].where($ != null).select(
              $.select($.get(ip_address, $.get(cidr))).where('.' in $).first('')).toList())
          data:
            cidr: [get_attr: [schedd-port, subnets]]
            schedd: [get_attr: [schedd-port, fixed_ips]]
            balancers:
              - if: [balanced, {get_attr: [balancer-0-port, fixed_ips]}]
              - if: [balanced, {get_attr: [balancer-1-port, fixed_ips]}]
            masters:
              - if: [compact, {get_attr: [schedd-port, fixed_ips]}, {get_attr: [master-0-port, fixed_ips]}]
              - if: [three_masters, {get_attr: [master-1-port, fixed_ips]}]
              - if: [three_masters, {get_attr: [master-2-port, fixed_ips]}]
              - if: [five_masters, {get_attr: [master-3-port, fixed_ips]}]
              - if: [five_masters, {get_attr: [master-4-port, fixed_ips]}]

  # ---- What the nodes read
  # Each document has a login that can read it and nothing else. Nodes read theirs every minute, so a changed
  # parameter replaces no server, and user data holds neither the code nor the cluster's secrets.

  reports:
    type: OS::Heat::WaitConditionHandle
    depends_on: start
    properties: {signal_transport: HEAT_SIGNAL}
  code:
    <<: &document {type: OS::Heat::DeployedServer, properties: {software_config_transport: POLL_SERVER_HEAT}}
    depends_on: start
    metadata: {package: {get_file: package.txt}}
  master_document:
    <<: *document
    metadata:
      <<: &common
        format: 1
        update_id: {get_param: update_id}  # Heat rewrites metadata for a changed parameter, but not for an attribute.
        code:
          map_merge:
            - get_attr: [code, os_collect_config, heat]
            - &keystone  # Heat's own choice may be an address that only the cloud's services reach.
              auth_url: {if: [own_keystone, {get_param: cloud_auth_url}]}
              region_name: {if: [own_region, {get_param: cloud_region}]}
        reports: {get_attr: [reports, signal]}
        admin_user: {get_param: admin_user}
        automatic_updates: {get_param: automatic_updates}
        network:
          cidr: {get_attr: [addresses, value, cidr, 0]}
          schedd: &schedd_ip {get_attr: [addresses, value, schedd, 0]}
          masters: &master_ips {get_attr: [addresses, value, masters]}
          balancers: {get_attr: [addresses, value, balancers]}
          entry: &entry_ip {if: [balanced, *virtual_ip, *schedd_ip]}
          public: &public_ip {if: [floating, {get_attr: [public_ip, floating_ip_address]}, *entry_ip]}
          root_only_addresses: {get_param: root_only_addresses}
        software:
          mesos_source: {get_param: mesos_source}
          condor_source: {get_param: condor_source}
          consul_source: {get_param: consul_source}
          package_sources: {get_param: package_sources}
          package_url: {get_param: package_url}
          pip_index_url: {get_param: pip_index_url}
          mirror: {get_param: mirror}
          proxy: {get_param: proxy}
          packages: {get_param: packages}
          worker_image: {get_param: worker_image}
          boot_timeout: {get_param: boot_timeout}
        cvmfs:
          cvmfs_repositories: {get_param: cvmfs_repositories}
          ams_default_squid: {get_param: ams_default_squid}
          ams_default_squid_port: {get_param: ams_default_squid_port}
          ams_use_local_squid: {get_param: ams_use_local_squid}
          ams_repo_repository_name: {get_param: ams_repo_repository_name}
          ams_repo_server_url: {get_param: ams_repo_server_url}
          ams_repo_http_proxy: {get_param: ams_repo_http_proxy}
          ams_repo_public_key_path: {get_param: ams_repo_public_key_path}
          ams_repo_public_key: {get_param: ams_repo_public_key}
          ams_repo_public_key_url: {get_param: ams_repo_public_key_url}
      role: master
      shares: &shares {shared_homes: {get_param: shared_homes}, shared_mounts: {get_param: shared_mounts}}
      storage: &storage {home_quota: {get_param: home_quota}, project_folder: {get_param: project_folder}}
      secrets:
        zookeeper: {get_attr: [zookeeper_secret, value]}
        framework: {get_attr: [framework_secret, value]}
        agent: {get_attr: [agent_secret, value]}
        consul_admin: {get_attr: [consul_admin_secret, value]}
        consul_member: {get_attr: [consul_member_secret, value]}
        signing: {get_attr: [signing_secret, value]}
        updates: &updates_secret {if: [updating, {get_attr: [updates_secret, value]}]}
        tls_seed: {if: [compact, {get_attr: [tls_secret, value]}]}
        tls_certificate: {if: [compact, {get_param: tls_certificate}]}
      data_volume: &data_volume {if: [new_volume, {get_resource: data_volume}, {get_param: data_volume_id}]}
      data_volume_size: {if: [compact, {get_param: data_volume_size}]}
      settings:
        <<: &schedd_settings
          job_lease: {get_param: job_lease}
          container_jobs: {get_param: container_jobs}
          max_cores_per_user: {get_param: max_cores_per_user}
          max_job_runtime: {get_param: max_job_runtime}
          object_storage: {get_param: object_storage}
          object_storage_region: {get_param: object_storage_region}
          object_storage_ca_certificate: {get_param: object_storage_ca_certificate}
          extra_schedd_config: {get_param: extra_schedd_config}
          notify: {get_param: notify}
          marathon_username: {get_param: marathon_username}
          marathon_password:
            {if: [generated_password, {get_attr: [api_secret, value]}, {get_param: marathon_password}]}
        default_memory: {get_param: default_memory}
        cpu_x_wn: {get_param: cpu_x_wn}
        ram_x_wn: {get_param: ram_x_wn}
        docker_cpu_x_wn: {get_param: docker_cpu_x_wn}
        docker_ram_x_wn: {get_param: docker_ram_x_wn}
        number_of_wn_instances: {get_param: number_of_wn_instances}
        max_workers: {get_param: max_workers}
        worker_idle_timeout: {get_param: worker_idle_timeout}
        worker_image: {get_param: worker_image}
        packages: {get_param: packages}
        extra_worker_config: {get_param: extra_worker_config}
        pools: {get_param: pools}
      more_settings: {get_param: settings}
      credential:
        id: {get_param: application_credential_id}
        secret: {get_param: application_credential_secret}
      stack:
        name: {get_param: OS::stack_name}
        id: {get_param: OS::stack_id}
        network: {get_attr: [schedd-port, network_id]}
        subnet: {get_param: subnet}
        security_groups: [get_resource: member_group, get_resource: agent_group]
        image: {get_param: server_image}
        key_name: {get_param: ssh_key_name}
        zone: {get_param: availability_zone}
        volume_zone: {get_param: volume_zone}
        tags: {get_param: tags}
  agent_document:
    <<: *document
    metadata:
      <<: *common
      role: agent
      shares: *shares
      secrets:
        agent: {get_attr: [agent_secret, value]}
        consul_member: {get_attr: [consul_member_secret, value]}
        updates: *updates_secret
  schedd_document:
    <<: *document
    metadata:
      <<: *common
      role: schedd
      shares: *shares
      storage: *storage
      secrets:
        consul_member: {get_attr: [consul_member_secret, value]}
        signing: {get_attr: [signing_secret, value]}
        updates: *updates_secret
        tls_seed: {if: [balanced, "", {get_attr: [tls_secret, value]}]}
        tls_certificate: {if: [balanced, "", {get_param: tls_certificate}]}
      settings: *schedd_settings
      data_volume: *data_volume
      data_volume_size: {get_param: data_volume_size}
  balancer_document:
    <<: *document
    condition: balanced
    metadata:
      <<: *common
      role: balancer
      secrets:
        updates: *updates_secret
        tls_seed: {get_attr: [tls_secret, value]}
        tls_certificate: {get_param: tls_certificate}

  # ---- Servers

  masters_apart: &apart
    type: OS::Nova::ServerGroup
    depends_on: start
    condition: three_masters
    properties: {policies: [get_param: anti_affinity]}
  balancers_apart: {<<: *apart, condition: balanced}

  # The leading master writes these groups' members, 20 to a group. Removing a group or changing its properties would
  # delete them all.
  elastic_agents: &elastic_agents
    type: OS::Heat::AutoScalingGroup
    depends_on: [member_group, agent_group, router_interface]
    properties: {min_size: 0, max_size: 100000, resource: {type: OS::Heat::None}}
  elastic_agents-1: *elastic_agents
  elastic_agents-2: *elastic_agents
  elastic_agents-3: *elastic_agents
  elastic_agents-4: *elastic_agents
  elastic_agents-5: *elastic_agents
  elastic_agents-6: *elastic_agents
  elastic_agents-7: *elastic_agents
  elastic_agents-8: *elastic_agents
  elastic_agents-9: *elastic_agents
  elastic_agents-10: *elastic_agents
  elastic_agents-11: *elastic_agents
  elastic_agents-12: *elastic_agents
  elastic_agents-13: *elastic_agents
  elastic_agents-14: *elastic_agents

  master-0: &master
    type: OS::Nova::Server
    condition: separate_master
    depends_on: &after_groups  # So that it is deleted before the VMs that it makes.
      [elastic_agents, elastic_agents-1, elastic_agents-2, elastic_agents-3, elastic_agents-4, elastic_agents-5,
       elastic_agents-6, elastic_agents-7, elastic_agents-8, elastic_agents-9, elastic_agents-10, elastic_agents-11,
       elastic_agents-12, elastic_agents-13, elastic_agents-14]
    properties: &master_properties
      <<: &server
        image: {if: [flavor_disk, {get_param: server_image}]}
        block_device_mapping_v2:
          if:
            - flavor_disk
            - []
            - - {image: {get_param: server_image}, volume_size: {get_param: root_volume_size}, boot_index: 0,
                 delete_on_termination: true}
        key_name: {get_param: ssh_key_name}
        availability_zone: {get_param: availability_zone}
        tags: {get_param: tags}
        user_data_format: RAW
        user_data_update_policy: IGNORE
      name: {list_join: ["-", [get_param: OS::stack_name, master-0]]}
      flavor: {get_param: master_flavor}
      availability_zone: {get_attr: [zones, value, 0]}
      scheduler_hints: {if: [three_masters, {group: {get_resource: masters_apart}}]}
      networks: [port: {get_resource: master-0-port}]
      user_data:
        str_replace:
          template: &header "#cloud-config\nBODY\n"
          params:
            BODY: &master_boot  # A map is written as JSON, in which users' text stays text.
              <<: &boot
                user: {name: {get_param: admin_user}}
                runcmd: [[python3, /opt/condor-mesos/bootstrap.py, --start]]
              hostname: master-0
              write_files:
                - &bootstrap {path: /opt/condor-mesos/bootstrap.py, content: {get_file: bootstrap.py}}
                - &cloud_ca {path: /etc/condor-mesos/cloud-ca.pem, content: {get_param: cloud_ca_certificate}}
                - <<: &login {path: /etc/condor-mesos/login.json, permissions: "0600"}
                  content: &master_login
                    list_join: ["", [map_merge: [get_attr: [master_document, os_collect_config, heat], *keystone]]]
  master-1:
    <<: *master
    condition: three_masters
    properties:
      <<: *master_properties
      name: {list_join: ["-", [get_param: OS::stack_name, master-1]]}
      availability_zone: {get_attr: [zones, value, 1]}
      networks: [port: {get_resource: master-1-port}]
      user_data: {str_replace: {template: *header, params: {BODY: {<<: *master_boot, hostname: master-1}}}}
  master-2:
    <<: *master
    condition: three_masters
    properties:
      <<: *master_properties
      name: {list_join: ["-", [get_param: OS::stack_name, master-2]]}
      availability_zone: {get_attr: [zones, value, 2]}
      networks: [port: {get_resource: master-2-port}]
      user_data: {str_replace: {template: *header, params: {BODY: {<<: *master_boot, hostname: master-2}}}}
  master-3:
    <<: *master
    condition: five_masters
    properties:
      <<: *master_properties
      name: {list_join: ["-", [get_param: OS::stack_name, master-3]]}
      availability_zone: {get_attr: [zones, value, 3]}
      networks: [port: {get_resource: master-3-port}]
      user_data: {str_replace: {template: *header, params: {BODY: {<<: *master_boot, hostname: master-3}}}}
  master-4:
    <<: *master
    condition: five_masters
    properties:
      <<: *master_properties
      name: {list_join: ["-", [get_param: OS::stack_name, master-4]]}
      availability_zone: {get_attr: [zones, value, 4]}
      networks: [port: {get_resource: master-4-port}]
      user_data: {str_replace: {template: *header, params: {BODY: {<<: *master_boot, hostname: master-4}}}}

  balancer-0: &balancer
    type: OS::Nova::Server
    condition: balanced
    depends_on: [balancer_vrrp, balancer_ssh]
    properties: &balancer_properties
      <<: *server
      name: {list_join: ["-", [get_param: OS::stack_name, balancer-0]]}
      flavor: {get_param: loadbalancer_flavor}
      availability_zone: {get_attr: [zones, value, 0]}
      scheduler_hints: {group: {get_resource: balancers_apart}}
      networks: [port: {get_resource: balancer-0-port}]
      user_data:
        str_replace:
          template: *header
          params:
            BODY: &balancer_boot
              <<: *boot
              hostname: balancer-0
              write_files:
                - *bootstrap
                - *cloud_ca
                - <<: *login
                  content:
                    list_join: ["", [map_merge: [get_attr: [balancer_document, os_collect_config, heat], *keystone]]]
  balancer-1:
    <<: *balancer
    properties:
      <<: *balancer_properties
      name: {list_join: ["-", [get_param: OS::stack_name, balancer-1]]}
      availability_zone: {get_attr: [zones, value, 1]}
      networks: [port: {get_resource: balancer-1-port}]
      user_data: {str_replace: {template: *header, params: {BODY: {<<: *balancer_boot, hostname: balancer-1}}}}

  schedd:
    type: OS::Nova::Server
    depends_on: *after_groups  # In a compact cluster it is the master.
    properties:
      <<: *server
      name: {list_join: ["-", [get_param: OS::stack_name, schedd]]}
      flavor: {if: [shared_flavor, {get_param: slave_flavor}, {get_param: schedd_flavor}]}
      networks: [port: {get_resource: schedd-port}]
      user_data:
        str_replace:
          template: *header
          params:
            BODY:
              <<: *boot
              hostname: schedd
              write_files:
                - *bootstrap
                - *cloud_ca
                - <<: *login
                  content:
                    if:
                      - compact
                      - *master_login
                      - list_join: ["", [map_merge: [get_attr: [schedd_document, os_collect_config, heat], *keystone]]]
  data_attachment:
    type: OS::Cinder::VolumeAttachment
    properties: {instance_uuid: {get_resource: schedd}, volume_id: *data_volume}

  fixed_agents:
    type: OS::Heat::ResourceGroup
    depends_on: router_interface
    properties:
      count: {get_param: number_of_slaves}
      resource_def:
        if:
          - no_scratch
          - type: OS::Nova::Server
            properties: &agent
              <<: *server
              name: {list_join: ["-", [get_param: OS::stack_name, agent-%index%]]}
              flavor: {get_param: slave_flavor}
              networks: [if: [any_subnet, {network: *network}, {subnet: {get_param: subnet}}]]
              security_groups: [get_resource: member_group, get_resource: agent_group]
              user_data:
                str_replace:
                  template: *header
                  params:
                    BODY:
                      <<: *boot
                      hostname: agent-%index%
                      write_files:
                        - *bootstrap
                        - *cloud_ca
                        - <<: *login
                          content:
                            list_join:
                              ["", [map_merge: [get_attr: [agent_document, os_collect_config, heat], *keystone]]]
                        - {path: /etc/condor-mesos/scratch-volume, content: {if: [no_scratch, "", <scratch>]}}
          - type: scratch_agent.yaml
            properties: {agent: *agent, size: {get_param: scratch_volume_size}, zone: {get_param: volume_zone}}

  nodes_ready:
    type: OS::Heat::WaitCondition
    depends_on: [master-0, master-1, master-2, master-3, master-4, balancer-0, balancer-1, data_attachment,
                 fixed_agents]
    properties:
      handle: {get_resource: reports}
      timeout: {get_param: boot_timeout}
      count:
        yaql:
          expression: $.data.sum() + 1
          data:
            - if: [compact, 0, {get_param: number_of_masters}]
            - get_param: number_of_loadbalancers
            - get_param: number_of_slaves

outputs:
  login:
    description: How to log in.
    value: {list_join: ["", ["ssh -p 31042 ", get_param: admin_user, "@", *public_ip]]}
  submit:
    description: How to submit, after logging in or from elsewhere with a token from `condor-mesos user add`.
    value:
      logged_in: condor_submit job.sub
      remote: {list_join: ["", ["condor_submit -pool ", *public_ip, ":9618 -remote schedd@pool job.sub"]]}
  dashboard:
    description: The dashboard's address and login.
    value:
      url: &dashboard {list_join: ["", ["https://", *public_ip, ":8443/"]]}
      username: {get_param: marathon_username}
      password: {if: [generated_password, {get_attr: [api_secret, value]}, as given in marathon_password]}
  data_volume_id:
    description: The volume that outlives this stack. Give it to a new stack as data_volume_id.
    value: *data_volume
  mesos_master_ips:
    description: The masters' addresses.
    value: *master_ips
  mesos_slaves_ips:
    description: The fixed agents' addresses.
    value:
      yaql:
        expression: coalesce($.data, []).where($ != null).select($.values().first().where('.' in $).first(''))
        data: {get_attr: [fixed_agents, networks]}
  loadbalancers_vip:
    description: The address at which users reach the cluster.
    value: *public_ip
  cluster_endpoints:
    description: The dashboard, and a tunnel that brings Mesos to port 5050 of your own machine.
    value:
      dashboard: *dashboard
      mesos:
        list_join:
          - ""
          - ["condor-mesos ssh --stack ", get_param: OS::stack_name, " master-0 -- -N -L 5050:",
             get_attr: [addresses, value, masters, 0], ":5050"]
