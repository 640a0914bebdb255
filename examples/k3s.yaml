# A K3s cluster with two GPU nodes. A pod gets a GPU with `runtimeClassName: nvidia` and a limit of
# `nvidia.com/gpu: 1`.
#
#   export K3S_TOKEN=$(openssl rand -hex 24)    # keep it: later nodes need the same
#   remuda up -f examples/k3s.yaml
#   remuda exec -f examples/k3s.yaml server -- sudo k3s kubectl get nodes
#   remuda down -f examples/k3s.yaml

fleet: k3s
ttl: 1d

clouds:
  aws: { kind: ec2, region: us-east-1 }

pools:
  server:
    from: [{ cloud: aws, type: m6i.large, image: ubuntu-24.04 }]
    env: { K3S_TOKEN: { env: K3S_TOKEN } }
    files:
      - path: /var/lib/rancher/k3s/server/manifests/nvidia-device-plugin.yaml
        content: |
          apiVersion: helm.cattle.io/v1
          kind: HelmChart
          metadata: { name: nvidia-device-plugin, namespace: kube-system }
          spec:
            repo: https://nvidia.github.io/k8s-device-plugin
            chart: nvidia-device-plugin
            valuesContent: "runtimeClassName: nvidia"
    setup: |
      curl -fsSL https://get.k3s.io -o install-k3s
      sh install-k3s server
    ready: { command: sudo k3s kubectl get --raw /readyz }

  gpu:
    count: 2
    after: [server]
    from: [{ cloud: aws, type: g5.xlarge }]
    join:
      k3s:
        server: https://{{ pools.server.private_ips[0] }}:6443
        token: { env: K3S_TOKEN }
        labels: { nvidia.com/gpu.present: "true" } # where the device plugin runs
