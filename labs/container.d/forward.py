"""Brings a new network namespace's loopback up, and forwards the socket on stdin to its port 22."""

import contextlib
import fcntl
import socket
import struct
import threading

SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1


def copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def forward(outer: socket.socket) -> None:
    with outer, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", 22)) as inner:
        back = threading.Thread(target=copy, args=(inner, outer))
        back.start()
        copy(outer, inner)
        back.join()


def main() -> None:
    with socket.socket() as inside:
        fcntl.ioctl(inside, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    listener = socket.socket(fileno=0)
    while True:
        threading.Thread(target=forward, args=(listener.accept()[0],)).start()


main()
