# Three masters, and two balancers on a virtual IP. Any one of these five may fail.
parameters:
  ssh_key_name:
  server_image:
  availability_zone:
  # Blank, a private network is made, with a router to external_network. A network named here must be the project's.
  network:
  external_network:
  # For a network that is made. Blank, the cloud must forward questions about outside names.
  dns_nameservers:
  floating_ip: true
  # Who may reach ssh, remote submit and the dashboard. Narrow it to your site.
  allowed_cidrs: [0.0.0.0/0]

  number_of_masters: 3
  number_of_loadbalancers: 2
  number_of_slaves: 2
  master_flavor: m1.medium
  loadbalancer_flavor: m1.small
  schedd_flavor: m1.large
  slave_flavor: m1.large
  data_volume_size: 200

  cvmfs_repositories: []
