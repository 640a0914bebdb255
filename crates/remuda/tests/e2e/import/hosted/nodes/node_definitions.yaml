"node_def:sigma":
  - resource:
      type: cloudsigma
      endpoint: https://zrh.cloudsigma.com/api/2.0
      libdrive_id: 11111111-2222-3333-4444-555555555555
      description:
        cpu: 4000
        smp: 2
        mem: 4294967296
        vnc_password: hush-vnc
        cpu_type: amd
        pubkeys: [66666666-7777-8888-9999-000000000000]
        nics: [{ ip_v4_conf: { conf: dhcp } }]
    contextualisation:
      type: cloudinit
      context_template: |
        #!/bin/sh
        echo "{{name}} of {{infra_name}}"

"node_def:broker":
  - resource:
      type: cloudbroker
      endpoint: https://platform.example.org
      description:
        deployment_id: d-1
        instance_type_id: t-1
        key_pair_id: k-1
        opened_port: "80, 443"
        isolated: false

"node_def:box":
  - resource: { type: docker, endpoint: "tcp://docker.example.org:2375", origin: dockerhub, image: busybox, tag: latest }
    contextualisation: { type: docker, env: ["WHO={{name}} one"], command: sleep 1000 }
    health_check: { ping: False }
