# A Ray cluster: a head on demand, and two spot workers with a GPU each.
#
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   remuda job submit -f examples/ray.yaml
#   remuda job logs 1 --follow
#   remuda down ray
#
# Ray's ports are open only between the nodes. A preempted worker is replaced by the next `up`, or at
# once by `up --watch`, and Ray runs its tasks again.

fleet: ray
ttl: 8h
budget: { hourly: 4, total: 25 }

clouds:
  aws: { kind: ec2, region: us-east-1 }

pools:
  head: &node
    from: [{ cloud: aws, type: g5.xlarge }]
    workdir: .
    env: { RAY_AUTH_TOKEN: { env: RAY_AUTH_TOKEN } }
    packages: [python3-venv]
    setup: python3 -m venv venv && venv/bin/pip install ray
    start: venv/bin/ray start --block --head --port 6379 --node-ip-address "$REMUDA_PRIVATE_IP"
    ready: { port: 6379 }

  workers:
    <<: *node
    count: 2
    after: [head]
    spot: prefer
    start: |
      venv/bin/ray start --block --address {{ pools.head.private_ips[0] }}:6379 \
        --node-ip-address "$REMUDA_PRIVATE_IP"
    ready: booted

jobs:
  squares:
    pool: head
    env: { NODES: "3" }
    run: RAY_ADDRESS=$REMUDA_PRIVATE_IP:6379 venv/bin/python ray_tasks.py
    timeout: 1h
