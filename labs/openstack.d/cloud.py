"""cloud.py identity|ready|seed|sweep|reset: what the lab holds. Every step can be repeated."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from keystoneauth1 import adapter, exceptions, session
from keystoneauth1.identity import v3

Item = dict[str, Any]

PORT = int(os.environ["LAB_PORT"])
PASSWORD = os.environ["LAB_PASSWORD"]
HOSTS = dict(host.split("=") for host in os.environ["LAB_HOSTS"].split())

CATALOG = {  # kind: (name, URL)
    "placement": ("placement", f"http://127.0.0.1:{PORT + 1}"),
    "image": ("glance", f"http://127.0.0.1:{PORT + 2}"),
    "compute": ("nova", f"http://127.0.0.1:{PORT + 3}/v2.1"),
    "network": ("neutron", f"http://127.0.0.1:{PORT + 4}"),
    "volumev3": ("cinderv3", f"http://127.0.0.1:{PORT + 5}/v3/%(project_id)s"),
    "reservation": ("blazar", f"http://127.0.0.1:{PORT + 6}/v1"),
}
FLAVORS: dict[str, tuple[int, int, int, dict[str, str]]] = {  # name: (vCPUs, MiB, GiB, extra specs)
    "small": (1, 512, 1, {}),
    "gpu.large": (8, 32768, 100, {}),
    "impossible": (1, 512, 1, {"resources:VGPU": "1"}),  # no host has one: NoValidHost
}
IMAGE = "ubuntu-24.04"
FIXTURE = {"description": "lab fixture"}  # marks what "reset" keeps
PRIVATE_CIDR = "10.0.0.0/24"
PUBLIC_CIDR = "203.0.113.0/24"  # reserved for documentation, never routed
FLOATING_POOL = {"start": "203.0.113.10", "end": "203.0.113.74"}  # 64, and the router's
RESERVABLE_IPS = [f"203.0.113.{n}" for n in range(200, 204)]  # only through a lease
COMPUTE_QUOTA = {"instances": 60, "cores": 480, "ram": 60 * 32768, "key_pairs": 100}
NETWORK_QUOTA = {"floatingip": 60, "port": 200, "security_group": 60, "security_group_rule": 600}
VOLUME_QUOTA = {"volumes": 120, "gigabytes": 20_000}


class Login:
    """A user in the project of the same name, with one adapter per service."""

    def __init__(self, user: str) -> None:
        auth = v3.Password(
            f"http://127.0.0.1:{PORT}/v3",
            username=user,
            password=PASSWORD,
            project_name=user,
            user_domain_id="default",
            project_domain_id="default",
        )
        self.session = session.Session(auth, timeout=90)
        self.keystone = self.service("identity")
        self.placement = self.service("placement")
        self.glance = self.service("image")
        self.nova = self.service("compute", default_microversion="2.61")
        self.neutron = self.service("network")
        self.cinder = self.service("volumev3")
        self.blazar = self.service("reservation")

    def service(self, kind: str, **options: str) -> adapter.Adapter:
        return adapter.Adapter(self.session, service_type=kind, interface="public", **options)


def items(api: adapter.Adapter, path: str) -> list[Item]:
    """The list in a collection's response, whatever its key is."""
    body = api.get(path).json()
    return next(v for k, v in body.items() if isinstance(v, list) and not k.endswith("links"))


def ensure(
    api: adapter.Adapter, path: str, wrapper: str | None, identity: Item, **fields: object
) -> Item:
    """The item that matches `identity`, created if there is none."""
    for item in items(api, path):
        if identity.items() <= item.items():
            return item
    body = {**identity, **fields}
    reply = api.post(path, json={wrapper: body} if wrapper else body).json()
    made: Item = reply[wrapper] if wrapper else reply
    return made


def wait(what: str, condition: Callable[[], object], seconds: int = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"timed out waiting for {what}")
        time.sleep(1)


def identity() -> None:
    keystone = admin.keystone
    for name, roles in {"service": ["admin", "service"], "lab": ["member"]}.items():
        project = ensure(keystone, "/projects", "project", {"name": name}, domain_id="default")
        user = ensure(
            keystone, "/users", "user", {"name": name}, domain_id="default", password=PASSWORD
        )
        for role_name in roles:
            role = ensure(keystone, "/roles", "role", {"name": role_name})
            keystone.put(f"/projects/{project['id']}/users/{user['id']}/roles/{role['id']}")
    for kind, (name, url) in CATALOG.items():
        service = ensure(keystone, "/services", "service", {"type": kind}, name=name)
        for interface in ("public", "internal"):
            ensure(
                keystone,
                "/endpoints",
                "endpoint",
                {"service_id": service["id"], "interface": interface},
                region_id="RegionOne",
                url=url,
            )


def ready() -> None:
    # Records outlive a restart, so only a heartbeat from now on shows that a service listens.
    now = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime())

    def beating(api: adapter.Adapter) -> int:
        return sum((service["updated_at"] or "") >= now for service in items(api, "/os-services"))

    def has_inventory(provider: Item) -> object:
        return admin.placement.get(f"/resource_providers/{provider['uuid']}/inventories").json()[
            "inventories"
        ]

    wait("Nova's conductor, scheduler and hosts", lambda: beating(admin.nova) >= 2 + len(HOSTS))
    wait("Cinder's scheduler and backend", lambda: beating(admin.cinder) >= 2)
    wait(
        "the hosts' inventories",
        lambda: (
            HOSTS.keys()
            <= {
                p["name"] for p in items(admin.placement, "/resource_providers") if has_inventory(p)
            }
        ),
    )
    wait("the volume pool", lambda: items(admin.cinder, "/scheduler-stats/get_pools"))
    wait("Blazar", lambda: admin.blazar.get("/os-hosts", raise_exc=False).ok)


def set_quotas() -> None:
    project = lab.session.get_project_id()
    admin.nova.put(
        f"/os-quota-sets/{project}", json={"quota_set": {**COMPUTE_QUOTA, "force": True}}
    )
    admin.neutron.put(f"/v2.0/quotas/{project}", json={"quota": NETWORK_QUOTA})
    admin.cinder.put(f"/os-quota-sets/{project}", json={"quota_set": VOLUME_QUOTA})


def seed_networks() -> Item:
    public = ensure(
        admin.neutron,
        "/v2.0/networks",
        "network",
        {"name": "public"},
        **{
            "router:external": True,
            "provider:network_type": "flat",
            "provider:physical_network": "public",
        },
    )
    ensure(
        admin.neutron,
        "/v2.0/subnets",
        "subnet",
        {"name": "public"},
        network_id=public["id"],
        ip_version=4,
        cidr=PUBLIC_CIDR,
        allocation_pools=[FLOATING_POOL],
        enable_dhcp=False,
    )
    private = ensure(lab.neutron, "/v2.0/networks", "network", {"name": "private", **FIXTURE})
    subnet = ensure(
        lab.neutron,
        "/v2.0/subnets",
        "subnet",
        {"name": "private"},
        network_id=private["id"],
        ip_version=4,
        cidr=PRIVATE_CIDR,
    )
    router = ensure(
        lab.neutron,
        "/v2.0/routers",
        "router",
        {"name": "router", **FIXTURE},
        external_gateway_info={"network_id": public["id"]},
    )
    if not items(lab.neutron, f"/v2.0/ports?device_id={router['id']}&network_id={private['id']}"):
        lab.neutron.put(
            f"/v2.0/routers/{router['id']}/add_router_interface", json={"subnet_id": subnet["id"]}
        )
    return public


def seed() -> None:
    set_quotas()
    public = seed_networks()
    for name, (vcpus, ram, disk, specs) in FLAVORS.items():
        flavor = ensure(
            admin.nova, "/flavors", "flavor", {"name": name}, vcpus=vcpus, ram=ram, disk=disk
        )
        admin.nova.post(f"/flavors/{flavor['id']}/os-extra_specs", json={"extra_specs": specs})
    image = ensure(
        admin.glance,
        "/v2/images",
        None,
        {"name": IMAGE},
        disk_format="raw",
        container_format="bare",
        visibility="public",
    )
    if image["status"] == "queued":
        admin.glance.put(
            f"/v2/images/{image['id']}/file",
            data=bytes(65536),
            headers={"Content-Type": "application/octet-stream"},
        )

    ensure(admin.nova, "/os-aggregates", "aggregate", {"name": "freepool"})
    for host, node_type in HOSTS.items():
        if node_type:
            ensure(
                admin.blazar, "/os-hosts", None, {"node_name": host}, name=host, node_type=node_type
            )
    for address in RESERVABLE_IPS:
        ensure(
            admin.blazar,
            "/floatingips",
            None,
            {"floating_ip_address": address},
            floating_network_id=public["id"],
        )


def purge(
    api: adapter.Adapter,
    path: str,
    query: str = "",
    keep: Callable[[Item], bool] = lambda item: False,
    key: Callable[[Item], str] = lambda item: item["id"],
) -> None:
    """Delete until the collection is empty; an item that is busy is tried again."""
    accepted: set[str] = set()

    def emptied() -> bool:
        left = {key(item) for item in items(api, path + query) if not keep(item)}
        for name in left - accepted:
            if api.delete(f"{path}/{name}", raise_exc=False).ok:
                accepted.add(name)
        return not left

    wait(f"the deletion of {path}", emptied, seconds=600)


def purge_servers_and_their_parts(user: Login) -> None:
    project = user.session.get_project_id()
    purge(user.blazar, "/leases")
    purge(user.nova, "/servers")
    purge(user.nova, "/os-server-groups")
    purge(user.nova, "/os-keypairs", key=lambda item: item["keypair"]["name"])
    purge(user.cinder, "/snapshots")
    purge(user.cinder, "/volumes")
    purge(user.glance, "/v2/images", f"?owner={project}")
    purge(user.neutron, "/v2.0/floatingips", f"?project_id={project}")


def sweep() -> None:
    """Empty the projects of tests that were killed, which still hold hosts and floating IPs."""
    for user in items(admin.keystone, "/users"):
        if user["name"].startswith("test-"):
            for project in items(admin.keystone, f"/users/{user['id']}/projects"):
                if project["name"] == user["name"]:
                    purge_servers_and_their_parts(Login(user["name"]))
                    admin.keystone.delete(f"/projects/{project['id']}")
            admin.keystone.delete(f"/users/{user['id']}")


def reset() -> None:
    own = f"?project_id={lab.session.get_project_id()}"
    purge_servers_and_their_parts(lab)

    def seeded(item: Item) -> bool:
        return FIXTURE.items() <= item.items()

    private = {n["id"] for n in items(lab.neutron, "/v2.0/networks" + own) if seeded(n)}
    routers = {r["id"] for r in items(lab.neutron, "/v2.0/routers" + own) if seeded(r)}
    for port in items(lab.neutron, f"/v2.0/ports{own}&device_owner=network:router_interface"):
        if port["network_id"] not in private or port["device_id"] not in routers:
            lab.neutron.put(
                f"/v2.0/routers/{port['device_id']}/remove_router_interface",
                json={"port_id": port["id"]},
            )
    purge(
        lab.neutron,
        "/v2.0/ports",
        own,
        keep=lambda port: port["device_owner"].startswith("network:"),
    )
    for collection in ("routers", "networks"):
        purge(lab.neutron, f"/v2.0/{collection}", own, keep=seeded)
    # Only an admin can delete "default"; Neutron makes a new one, with the stock rules.
    for group in items(lab.neutron, "/v2.0/security-groups" + own):
        admin.neutron.delete(f"/v2.0/security-groups/{group['id']}")
    purge(lab.keystone, f"/users/{lab.session.get_user_id()}/application_credentials")
    seed()


admin, lab = Login("admin"), Login("lab")
try:
    {step.__name__: step for step in (identity, ready, seed, sweep, reset)}[sys.argv[1]]()
except exceptions.HttpError as error:
    sys.exit(f"{error.method} {error.url}: {error.http_status} {error.response.text}")
