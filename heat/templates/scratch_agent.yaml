heat_template_version: 2021-04-16

description: A fixed agent of cluster.yaml, with a volume for its images and running jobs.

parameters:
  agent: {type: json, hidden: true, description: The server's properties.}
  size: {type: number, description: The volume's size in GB.}
  zone: {type: string, default: "", description: The volume's zone.}

conditions:
  flavor_disk: {not: {equals: [{get_param: [agent, image]}, ""]}}
  zoned: {not: {equals: [{get_param: zone}, ""]}}

resources:
  volume:
    type: OS::Cinder::Volume
    properties: {size: {get_param: size}, availability_zone: {if: [zoned, {get_param: zone}]}}
  server:
    type: OS::Nova::Server
    properties:
      name: {get_param: [agent, name]}
      flavor: {get_param: [agent, flavor]}
      image: {if: [flavor_disk, {get_param: [agent, image]}]}
      key_name: {get_param: [agent, key_name]}
      availability_zone: {get_param: [agent, availability_zone]}
      tags: {get_param: [agent, tags]}
      networks: {get_param: [agent, networks]}
      security_groups: {get_param: [agent, security_groups]}
      block_device_mapping_v2:
        list_concat:
          - get_param: [agent, block_device_mapping_v2]
          - [{volume_id: {get_resource: volume}, boot_index: -1}]
      user_data_format: RAW
      user_data_update_policy: IGNORE
      user_data: {str_replace: {template: {get_param: [agent, user_data]}, params: {<scratch>: {get_resource: volume}}}}

outputs:
  networks: {value: {get_attr: [server, networks]}}
  OS::stack_id: {value: {get_resource: server}}
