    timeout: 30m
    volumes: [{ name: data, size: 1GB, format: xfs, mount: /my data }]
    env: { HIDDEN: { env: SECRET }, PLAIN: "no: $(id) # é" }
    files: [{ path: /my data/note, content: "{{ node }}", owner: debian }]
    packages: [git]
    gpu_driver: install
    join: { gpustack: { server: "https://gpustack.invalid", token: { env: SECRET } } }
    setup: echo "$REMUDA_NODE $REMUDA_PRIVATE_IP" >>/var/log/setups; echo "it is $HIDDEN"
    start: exec sleep 600
    cloud_init: |
      #cloud-config
      write_files:
        - { path: /usr/local/sbin/substitute, permissions: 0755, content: SUBSTITUTE }
        - path: /etc/systemd/system/docker.service
          content: &idle "[Service]\nExecStart=sleep 600\n"
        - { path: /etc/systemd/system/k3s-agent.service, content: *idle }
      runcmd:
        - cd /usr/local/sbin
        - for name in apt-get curl docker kubeadm modprobe nvidia-ctk nvidia-smi; do ln -s substitute $name; done
  k3s:
    count: 0
    ready: running
    from: [PLACEMENT]
    gpu_driver: none
    join: { k3s: { server: "https://k3s.invalid", token: { env: SECRET } } }
  kubeadm:
    count: 0
    ready: running
    from: [PLACEMENT]
    gpu_driver: none
    join: { kubeadm: { server: "k8s.invalid:6443", token: { env: SECRET }, ca_cert_hash: "sha256:HASH" } }
  broken:
    count: 0
    ready: running
    from: [PLACEMENT]
    gpu_driver: none
    setup: echo no luck; exit 7
