"""Fits a line with data-parallel PyTorch, and resumes from its checkpoint. See pytorch.yaml."""

import json
import os
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

STEPS = int(os.environ.get("STEPS", "1000"))
# The seconds to wait in each step, to leave time for taking a node away.
PAUSE = float(os.environ.get("PAUSE", "0"))
CHECKPOINT = Path("checkpoints/last.pt")


def newest_checkpoint() -> dict[str, Any] | None:
    """Every node keeps a checkpoint, so that a replacement can get it from any other."""
    found: list[Any] = [None] * dist.get_world_size()
    own = torch.load(CHECKPOINT, map_location="cpu") if CHECKPOINT.exists() else None
    dist.all_gather_object(found, own)
    return max(filter(None, found), key=lambda state: state["step"], default=None)


def save_checkpoint(state: dict[str, Any]) -> None:
    """Writes beside the old one first, as the node may be taken at any moment."""
    CHECKPOINT.parent.mkdir(exist_ok=True)
    torch.save(state, CHECKPOINT.with_suffix(".new"))
    CHECKPOINT.with_suffix(".new").replace(CHECKPOINT)


def main() -> None:
    local_rank = int(os.environ["LOCAL_RANK"])
    device = f"cuda:{local_rank}" if torch.cuda.is_available() else "cpu"
    if device != "cpu":
        torch.cuda.set_device(device)
    dist.init_process_group()
    rank = dist.get_rank()
    torch.manual_seed(0)
    line = torch.nn.Linear(64, 1).to(device)
    done = 0
    if state := newest_checkpoint():
        line.load_state_dict(state["model"])
        done = state["step"]
        if rank == 0:
            print(f"resuming from step {done}")
    model = torch.nn.parallel.DistributedDataParallel(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    for step in range(done + 1, STEPS + 1):
        # A batch depends only on its step and its rank, so a resumed run sees the same data.
        torch.manual_seed(step * dist.get_world_size() + rank)
        inputs = torch.randn(256, 64, device=device)
        loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0 or step == STEPS:
            if local_rank == 0:
                save_checkpoint({"step": step, "model": line.state_dict()})
            dist.barrier()
            if rank == 0:
                print(f"step {step}: loss {loss.item():.6f}")
        time.sleep(PAUSE)

    if rank == 0:
        CHECKPOINT.with_name("result.json").write_text(json.dumps(line.weight[0].tolist()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
