# Elastic pools of three kinds. Each job gets the pool where it costs least, and the next if that one has no capacity.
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
  number_of_slaves: 0
  master_flavor: m1.medium
  loadbalancer_flavor: m1.small
  schedd_flavor: m1.large
  data_volume_size: 200

  # Put your cloud's flavors here.
  pools:
    spot: {flavor: m1.large, preemptible: true, cost: 1, max: 20}
    cpu: {flavor: m1.large, cost: 4, max: 10}
    gpu: {flavor: m1.large, gpus: 1, cost: 30, max: 2, scratch_volume_size: 100 GB}
  settings:
    max_cores: 100
    maintenance_window: Sat,Sun

  cvmfs_repositories: []
