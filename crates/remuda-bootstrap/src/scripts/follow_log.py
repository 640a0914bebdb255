"""Print the node's log with its secrets masked.

The arguments are how many of the last lines, or `all`, and `follow` or `once`.

Python is on every node, since cloud-init is written in it. This must run on 3.6.
"""

import os
import select
import sys
from typing import BinaryIO

ROOT = os.environ.get("REMUDA_ROOT", "")
LOGS = [ROOT + "/var/log/remuda.log", ROOT + "/var/log/cloud-init-output.log"]
MASKS = ROOT + "/var/lib/remuda/masks"
PIECE = 65536
PAUSE_MS = 200


def after_newline(log: BinaryIO, end: int, count: int) -> int:
    """Return the place after the `count`th newline before `end`, or 0."""
    while end > 0:
        start = max(0, end - PIECE)
        log.seek(start)
        piece = log.read(end - start)
        at = piece.rfind(b"\n")
        while at >= 0:
            count -= 1
            if count == 0:
                return start + at + 1
            at = piece.rfind(b"\n", 0, at)
        end = start
    return 0


def show(log: BinaryIO, start: int, end: int) -> None:
    # Read after the end was fixed, so that they have every secret that an update has brought.
    masks = []
    if os.path.exists(MASKS):
        with open(MASKS, "rb") as file:
            masks = [mask for mask in file.read().split(b"\n") if mask]
    log.seek(start)
    while start < end:
        lines = log.read(min(PIECE, end - start))
        if not lines:
            break
        if not lines.endswith(b"\n"):
            lines += log.readline(end - start - len(lines))
        start += len(lines)
        for mask in masks:
            lines = lines.replace(mask, b"********")
        sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()


def main() -> None:
    tail, follows = sys.argv[1], sys.argv[2] == "follow"
    # With no events asked for, only the loss of the reader is reported.
    reader = select.poll()
    reader.register(sys.stdout, 0)
    inode, shown = None, 0
    while True:
        for path in [path for path in LOGS if os.path.exists(path)][:1]:
            with open(path, "rb") as log:
                facts = os.fstat(log.fileno())
                # An unfinished line may end within a secret.
                end = after_newline(log, facts.st_size, 1) if follows else facts.st_size
                if inode is None and tail != "all":
                    shown = after_newline(log, end - 1, int(tail)) if int(tail) else end
                elif inode != facts.st_ino or end < shown:
                    shown = 0
                if shown < end:
                    show(log, shown, end)
                inode, shown = facts.st_ino, end
        if not follows or reader.poll(PAUSE_MS):
            return


main()
