"""Rent, list, stop and destroy with Vast.ai's own client. Arguments: a loopback URL and a key."""

import sys
import time
from typing import Any

from vastai import VastAI


def main(url: str, key: str) -> None:
    vast: Any = VastAI(api_key=key, server_url=url, retry=1)

    def wait(instance: int, status: str) -> None:
        for _ in range(1000):
            row = vast.show_instance(instance)
            if (row["actual_status"] if row else "gone") == status:
                return
            time.sleep(0.02)
        sys.exit(f"gave up waiting for {status}")

    print("user", vast.show_user()["id"])
    query = "gpu_name=H100_SXM num_gpus=1 gpu_ram>=80 geolocation in [US]"
    offers = vast.search_offers(query, order="dph_total", limit=3, storage=50)
    print("offers", [(offer["gpu_name"], offer["dph_base"]) for offer in offers])
    order = {"image": "ubuntu", "disk": 50, "env": "-e A=b -p 8000:8000", "onstart_cmd": "true"}
    made = [
        vast.create_instance(offer["id"], ssh=True, direct=True, **order)["new_contract"]
        for offer in offers
    ]
    for instance in made:
        wait(instance, "running")
    rows = vast.show_instances()
    print("listed", len(rows), rows[0]["extra_env"], sorted(rows[0]["ports"]))

    vast.stop_instance(made[0])
    wait(made[0], "exited")
    vast.start_instance(made[0])
    wait(made[0], "running")
    for instance in made:
        vast.destroy_instance(instance)
        wait(instance, "gone")


if __name__ == "__main__":
    main(*sys.argv[1:])
