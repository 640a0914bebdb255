"""Spreads tasks over a Ray cluster. See ray.yaml."""

import os
import time

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote  # type: ignore[untyped-decorator]
def square(number: int) -> tuple[str, int]:
    time.sleep(0.1)
    return os.environ["REMUDA_NODE"], number * number


ray.init()
while sum(node["Alive"] for node in ray.nodes()) < int(os.environ["NODES"]):
    time.sleep(1)
# With SPREAD, a node that is slow to start its workers may get no task. `soft` outlives a lost node.
alive = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
places = [NodeAffinitySchedulingStrategy(node, soft=True) for node in alive]
results = ray.get(
    [
        square.options(scheduling_strategy=places[number % len(places)]).remote(number)
        for number in range(100)
    ]
)
print("ran on", ", ".join(sorted({node for node, _ in results})))
print("sum of squares:", sum(value for _, value in results))
