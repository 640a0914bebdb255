"""Try the port or the URL on stdin, or say why not.

The arguments are the seconds that it may take in all, or 0, and the node's other addresses.

Python is on every node, since cloud-init is written in it. This must run on 3.6.
"""

import http.client
import os
import signal
import socket
import sys
from urllib.parse import urlsplit

TIMEOUT = 10


def check(host: str, target: str) -> bytes:
    if target.isdigit():
        socket.create_connection((host, int(target)), TIMEOUT).close()
        return b""
    url = urlsplit(target)
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    connection = kind(host, url.port or kind.default_port, timeout=TIMEOUT)
    connection.request("GET", url.path + ("?" + url.query if url.query else ""))
    reply = connection.getresponse()
    if 200 <= reply.status < 300:
        return b""
    return f"answered {reply.status} {reply.reason}".strip().encode() + b"\n" + reply.read(65536)


def main() -> int:
    target = sys.stdin.read()
    url = urlsplit(target)
    name = f"port {target}" if target.isdigit() else f"{url.scheme}://{url.netloc}"
    host = url.hostname or "localhost"
    failures = []

    def give_up(*_: object) -> None:
        print(f"{name} did not answer within {sys.argv[1]} s")
        sys.exit(1)

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(int(sys.argv[1]))
    # Behind a port forwarder, the address that the cloud shows is not the node's own.
    own = sys.argv[2:] + os.environ.get("REMUDA_PRIVATE_IP", "").split()
    for address in [host] + (own if host == "localhost" else []):
        try:
            failure = check(address, target)
        except (OSError, http.client.HTTPException) as error:
            failures.append(error)
            continue
        signal.alarm(0)
        if failure:
            sys.stdout.buffer.write(name.encode() + b" " + failure)
        return 1 if failure else 0
    signal.alarm(0)
    print(f"the node cannot connect to {name}: {failures[0]}")
    return 1


sys.exit(main())
