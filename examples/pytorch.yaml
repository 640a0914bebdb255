# PyTorch on four spot machines, for at most eight hours and $40.
#
#   remuda job submit -f examples/pytorch.yaml --down
#   remuda job logs 1 --follow
#   remuda job fetch 1 results
#
# When a node is preempted, the job gets a new one and goes on from its last checkpoint.

fleet: pytorch
ttl: 8h
budget: { hourly: 6, total: 40 }
idle: 30m

clouds:
  aws: { kind: ec2, region: us-east-1 }

pools:
  workers:
    count: 4
    spot: prefer
    from: [{ cloud: aws, type: g5.xlarge }, { cloud: aws, type: g5.2xlarge }]
    workdir: .
    packages: [python3-venv]
    setup: python3 -m venv venv && venv/bin/pip install numpy torch

jobs:
  train:
    # torchrun finds the nodes, their ranks and their GPUs in the job's variables.
    run: venv/bin/torchrun train.py
    timeout: 6h
    outputs: [checkpoints]
