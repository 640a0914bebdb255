"node_def:database":
  - resource:
      type: azure_vm
      endpoint: https://management.azure.com
      resource_group: shop
      location : westeurope
      vm_size: Standard_D2s_v5
      publisher: Canonical
      offer: ubuntu-24_04-lts
      sku: server
      version: latest
      username: keeper
      password: hush-admin
      vnet_name: backend
    contextualisation:
      type: cloudinit
      context_template:
        packages: [postgresql]
        runcmd: ["echo {{resource.password}} {{variables.greeting}}"]

"node_def:web":
  - resource: &container
      type: azure_aci
      endpoint: https://management.azure.com
      resource_group: shop
      location: westeurope
      image: nginx:alpine
      cpu_cores: 2
      memory: 1.5
      os_type: Linux
      network_type: Public
      ports: [80, 53/UDP]
    contextualisation:
      type: docker
      context_variables: { banner: "{{variables.greeting}}!" }
      env: ["BANNER={{banner}}", "API_TOKEN=hush-env", VERBOSE]
      command: [nginx, -g, "daemon off;"]
    health_check: { ping: False, ports: [80, 443] }

"node_def:probe":
  - resource: { <<: *container, network_type: private, ports: [8080], gpu_type: V100 }
    contextualisation:
      type: docker
      env: ["TARGET={{getip('web')}}", "NEAR={{getprivip('web')}}", MODE=slow]
      command: [sh, -c, "wget \"$TARGET\"; echo {{variables.greeting}}"]
    health_check: { ping: False }
