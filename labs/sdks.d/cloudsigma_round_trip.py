"""Create, list, edit, shut down and delete with CloudSigma's own SDK.

Arguments: a loopback URL, an e-mail address, its password, and a library drive's name.
"""

import sys
import time
from typing import Any

from cloudsigma.errors import ClientError
from cloudsigma.resource import Balance, Capabilites, Drive, LibDrive, Pricing, Server


def status(api: Any, uuid: str) -> str:
    try:
        return str(api.get(uuid)["status"])
    except ClientError as error:
        if error.status_code != 404:
            raise
        return "gone"


def await_status(api: Any, uuid: str, wanted: str) -> None:
    deadline = time.monotonic() + 30
    while (found := status(api, uuid)) != wanted:
        if time.monotonic() > deadline:
            sys.exit(f"{uuid} is still {found}, not {wanted}")
        time.sleep(0.02)


def main(url: str, email: str, password: str, image_name: str) -> None:
    login = {"api_endpoint": f"{url}/api/2.0/", "username": email, "password": password}
    library, drives, servers = LibDrive(**login), Drive(**login), Server(**login)

    currency = Balance(**login).get()["currency"]
    prices = [price for price in Pricing(**login).list() if price["currency"] == currency]
    print(currency, len(prices), Capabilites(**login).get()["hosts"]["amd"]["smp"]["max"])

    (image,) = library.list({"name": image_name})
    drive = drives.clone(image["uuid"], {"name": "from-the-sdk"})["uuid"]
    await_status(drives, drive, "unmounted")
    drives.resize(drive, {**drives.get(drive), "size": 10 << 30})
    await_status(drives, drive, "unmounted")

    definition = {
        "name": "from-the-sdk",
        "cpu": 2000,
        "mem": 1 << 30,
        "vnc_password": "unused",
        "drives": [{"drive": drive, "device": "virtio", "dev_channel": "0:0", "boot_order": 1}],
        "nics": [{"ip_v4_conf": {"conf": "dhcp"}}],
    }
    server = servers.create(definition)["uuid"]
    servers.start(server)
    await_status(servers, server, "running")
    (listed,) = servers.list_detail({"name": "from-the-sdk"})
    (mounted,) = drives.list_detail({"name": "from-the-sdk"})
    print(listed["runtime"]["nics"][0]["ip_v4"]["uuid"], mounted["status"], mounted["size"] >> 30)

    name = drives.update(drive, {**drives.get(drive), "name": "renamed"})["name"]
    volume = drives.create({"name": "volume", "media": "disk", "size": 1 << 30})["uuid"]
    await_status(drives, volume, "unmounted")
    edited = servers.get(server)
    edited["drives"].append({"drive": volume, "device": "virtio", "dev_channel": "0:1"})
    while_running = len(servers.update(server, edited)["drives"])
    servers.shutdown(server)
    await_status(servers, server, "stopped")
    print(name, while_running, len(servers.update(server, edited)["drives"]))

    servers.start(server)
    await_status(servers, server, "running")
    servers.stop(server)
    await_status(servers, server, "stopped")
    servers.delete(server)
    await_status(servers, server, "gone")
    for uuid in (drive, volume):
        drives.delete(uuid)
        await_status(drives, uuid, "gone")


if __name__ == "__main__":
    main(*sys.argv[1:])
