"""Fits a line with data-parallel PyTorch. Replace it with your own script in pytorch.yaml."""

import os

import torch

if torch.cuda.is_available():
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.set_default_device("cuda")
torch.distributed.init_process_group()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for step in range(1001):
    inputs = torch.randn(256, 64)
    loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if torch.distributed.get_rank() == 0 and step % 100 == 0:
        print(f"step {step}: loss {loss.item():.6f}", flush=True)

torch.distributed.destroy_process_group()
