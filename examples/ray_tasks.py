"""Spreads tasks over a Ray cluster. See ray.yaml."""

import os
import time

import ray


@ray.remote(scheduling_strategy="SPREAD")  # type: ignore[untyped-decorator]
def square(number: int) -> tuple[str, int]:
    time.sleep(0.1)
    return os.environ["REMUDA_NODE"], number * number


ray.init()
while sum(node["Alive"] for node in ray.nodes()) < int(os.environ["NODES"]):
    time.sleep(1)
results = ray.get([square.remote(number) for number in range(100)])
print("ran on", ", ".join(sorted({node for node, _ in results})))
print("sum of squares:", sum(value for _, value in results))
