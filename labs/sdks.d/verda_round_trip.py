"""Use a fake with Verda's own client.

Arguments: a loopback URL, a client's id and secret, and `round-trip` or `read`.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

from verda import VerdaClient
from verda.exceptions import APIException


def wait(what: str, holds: Callable[[], object]) -> None:
    for _ in range(1000):
        if holds():
            return
        time.sleep(0.02)
    sys.exit(f"gave up waiting for {what}")


def print_refusal(what: str, call: Callable[[], object]) -> None:
    try:
        call()
    except APIException as error:
        print(what, error.code)


def read(verda: Any) -> None:
    """Print the one node that the project holds."""
    (node,) = verda.instances.get()
    print(node.hostname, node.instance_type, node.location, node.status, node.is_spot, node.image)
    print("key", verda.ssh_keys.get_by_id(node.ssh_key_ids[0]).public_key.split()[0])
    print("script", verda.startup_scripts.get_by_id(node.startup_script_id).script[:2])
    for volume in verda.volumes.get():
        print(volume.target, volume.size, volume.is_os_volume, volume.instance_id == node.id)


def round_trip(verda: Any) -> None:
    instances, volumes = verda.instances, verda.volumes
    offer = verda.instance_types.get()[0]
    print(offer.instance_type, offer.price_per_hour, offer.spot_price_per_hour)
    stock = instances.get_availabilities()
    print([it["location_code"] for it in stock if offer.instance_type in it["availabilities"]])
    print(verda.balance.get().amount, verda.volume_types.get()[0].price_per_month_per_gb)

    key = verda.ssh_keys.create("mine", "ssh-ed25519 AAAA")
    script = verda.startup_scripts.create("mine", "#!/bin/sh")
    image = verda.images.get(offer.instance_type)[0].image_type
    order = {"hostname": "mine", "description": "", "ssh_key_ids": [key.id]}
    print_refusal("image", lambda: instances.create(offer.instance_type, "other", **order))
    node = instances.create(offer.instance_type, image, startup_script_id=script.id, **order)
    wait("the instance", lambda: instances.get_by_id(node.id).status == "running")
    data = volumes.create("NVMe", "data", 1)
    wait("the volume", lambda: volumes.get_by_id(data.id).status == "detached")
    print_refusal("attach", lambda: volumes.attach(data.id, node.id))
    instances.action(node.id, "shutdown")
    wait("the shutdown", lambda: instances.get_by_id(node.id).status == "offline")
    volumes.attach(data.id, node.id)
    volumes.increase_size(data.id, 2)
    data = volumes.get_by_id(data.id)
    print(data.target, data.size)

    instances.action(node.id, "delete")
    wait("the trash", volumes.get_in_trash)
    print(instances.get_by_id(node.id).status, instances.get())
    print("trash", [it.is_os_volume for it in volumes.get_in_trash()])
    print("left", [(it.name, it.status) for it in volumes.get()])
    for volume_id in (data.id, node.os_volume_id):
        volumes.delete_by_id(volume_id, is_permanent=True)
    wait("the volumes", lambda: not volumes.get())
    verda.startup_scripts.delete_by_id(script.id)
    verda.ssh_keys.delete_by_id(key.id)


if __name__ == "__main__":
    url, client_id, secret, task = sys.argv[1:]
    client = VerdaClient(client_id, secret, base_url=f"{url}/v1")
    {"read": read, "round-trip": round_trip}[task](client)
