"node_def:queue_node":
  - resource:
      name: campus
      type: nova
      endpoint: https://admin:hush-url@keystone.example.org:5000/v3
      project_id: 0a1b2c
      user_domain_name: staff
      image_id: ubuntu-24.04
      flavor_name: 3
      server_name: queue-{{cut(infra_id,0,4)}}
      network_id: replace_with_network
      floating_ip: yes
      floating_ip_pool: public
      volume_size: 40
      volume_persist: True
    config_management:
      type: chef
      endpoint: https://chef.example.org
      run_list: ["recipe[queue]"]
    health_check:
      ports: [5672]
      urls: ["http://{{ip}}:15672/api?a=1&b=2"]
      mysqldbs: [{ name: jobs, user: farm, pass: hush-mysql }]
      timeout: 900

"node_def:worker_node":
  - resource:
      type: ec2
      endpoint: https://ec2.eu-west-1.amazonaws.com
      regionname: eu-west-1
      image_id: ami-0123456789abcdef0
      instance_type: g5.xlarge
      tags: { Name: "renderer-{{node_id}}", team: "{{infra_name}}" }
    contextualisation: &boot
      type: cloudinit
      context_template: !yaml_import
        url: file://worker.yaml
    health_check:
      ping: False
  - resource:
      name: partner
      type: nova
      endpoint: https://identity.example.net/v3
      project_id: 3d4e5f
      image_id: ubuntu-24.04
      flavor_name: gpu.large
      key_name: ada
      security_groups: [render]
    contextualisation: *boot
    health_check:
      urls: ["http://{{ip}}:9100/metrics"]
  - resource: { type: docker, endpoint: "tcp://docker.example.org:2375", origin: local, image: farm, tag: "1" }
