# PyTorch on four spot machines, for at most eight hours and $40.
#
#   remuda plan -f examples/pytorch.yaml
#   remuda up -f examples/pytorch.yaml
#   remuda logs -f examples/pytorch.yaml head-0
#   remuda down -f examples/pytorch.yaml
#
# A preempted node is replaced by the next `up`, or at once by `up --watch`. The others wait
# for it, and training starts over: a real job would load its last checkpoint.
# After a change to train.py, `up` sends it to the running nodes and launches `start` again.

fleet: pytorch
ttl: 8h
budget: { hourly: 6, total: 40 }
idle: 30m

clouds:
  aws: { kind: ec2, region: us-east-1 }

pools:
  # Rank 0, which the workers connect to. It is on demand, so that its address does not change.
  head: &node
    from: [{ cloud: aws, type: g5.xlarge }]
    packages: [python3-venv]
    env: { NODES: "5" }
    files: [{ path: train.py, source: train.py, template: false }]
    setup: python3 -m venv venv && venv/bin/pip install numpy torch
    start: |
      venv/bin/torchrun --nnodes "$NODES" --node-rank 0 --nproc-per-node gpu \
        --master-addr "$REMUDA_PRIVATE_IP" train.py
      sleep infinity

  workers:
    <<: *node
    count: 4
    after: [head]
    spot: prefer
    from: [{ cloud: aws, type: g5.xlarge }, { cloud: aws, type: g5.2xlarge }]
    start: |
      venv/bin/torchrun --nnodes "$NODES" --node-rank $((REMUDA_NODE_INDEX + 1)) --nproc-per-node gpu \
        --master-addr {{ pools.head.private_ips[0] }} train.py
      sleep infinity
