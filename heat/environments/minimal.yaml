# The smallest cluster: one master, the schedd node and one agent. With no balancers it also suits a shared network.
parameters:
  ssh_key_name:
  server_image:
  availability_zone:
  # Blank, a private network is made, with a router to external_network.
  network:
  external_network:
  # For a network that is made. Blank, the cloud must forward questions about outside names.
  dns_nameservers:
  # Make it true unless your own machine can reach the cluster's network.
  floating_ip: false
  # Who may reach ssh, remote submit and the dashboard. Narrow it to your site.
  allowed_cidrs: [0.0.0.0/0]

  number_of_masters: 1
  number_of_loadbalancers: 0
  number_of_slaves: 1
  master_flavor: m1.medium
  schedd_flavor: m1.medium
  slave_flavor: m1.large
  data_volume_size: 50

  cvmfs_repositories: []
