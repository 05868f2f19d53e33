# A small cluster whose workers and schedd node see software on /cvmfs, through a squid on the schedd node.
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
  number_of_slaves: 2
  master_flavor: m1.medium
  schedd_flavor: m1.large
  slave_flavor: m1.large
  data_volume_size: 50

  cvmfs_repositories: [sft.cern.ch, unpacked.cern.ch]
  ams_use_local_squid: true
  # A repository that CVMFS does not know by itself needs its server and its key:
  # ams_repo_repository_name: software.example.org
  # ams_repo_server_url: http://stratum1.example.org/cvmfs/@fqrn@
  # ams_repo_public_key_url: https://example.org/software.example.org.pub
