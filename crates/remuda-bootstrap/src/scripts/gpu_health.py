"""Prints each GPU's readings, and then the first fault that it finds, in one line.

Its arguments are `node` or `shared`, the seconds that a tool may take, and two lists of Xids.
It runs on Python 3.6, which Red Hat 8 has.
"""

import glob
import os
import re
import shutil
import subprocess
import sys
import time

ROOT = os.environ.get("REMUDA_ROOT", "")
PROGRESS = ROOT + "/var/lib/cloud/instance/remuda"
# Whether the computer's GPUs are the node's only where a variable names them, as on `local`.
IS_SHARED = sys.argv[1] == "shared"
LIMIT = int(sys.argv[2])
DEADLINE = time.monotonic() + LIMIT
XIDS, TRACKED_XIDS = (argument.split("|") for argument in sys.argv[3:5])
# Whether `gpu_driver` is other than `none`.
IS_MANAGED = not IS_SHARED and os.path.exists(PROGRESS + "/gpu-driver.done")
# A container's /sys also has the cards of its host's other users.
IS_CONTAINER = os.path.exists(ROOT + "/etc/remuda/image-env")

REBOOT = "reboot the node, and replace it if that does not help"
REPLACE = "replace the node"
# cuInit makes no context, and so takes none of a GPU's memory and needs no turn on it.
CUDA_INIT = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
# CUDA's results that a user's work can cause: out of memory, and devices busy.
CUDA_BUSY = ["2", "46"]
# Its results where MIG is on and has no instance yet: not initialised, and no device.
CUDA_WITHOUT_INSTANCE = ["3", "100"]
CUDA_NOT_READY = "802"
USAGE = "utilization.gpu,memory.used,memory.total,temperature.gpu"
# nvidia-smi refuses a whole query if it lacks one field, so the newer fields are asked for apart.
QUERIES = [
    "--query-gpu=pci.bus_id,index,uuid,"
    + USAGE
    + ",ecc.errors.uncorrected.volatile.total,mig.mode.current,name",
    "--query-remapped-rows=gpu_bus_id,remapped_rows.failure",
    "--query-gpu=pci.bus_id,fabric.state,fabric.status",
    "--query-gpu=pci.bus_id,gpu_recovery_action",
]

faults: "list[str]" = []


class Tool:
    """A program that runs beside the others, and that may never end if a driver hangs."""

    def __init__(self, *argv: str) -> None:
        self.process = None
        try:
            # It inherits the caller's lock, so that no later check piles up behind it.
            self.process = subprocess.Popen(
                argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, close_fds=False
            )
        except OSError:
            pass

    def result(self) -> "tuple[int | None, str]":
        """Its status and its output. The status is None if it hangs."""
        if not self.process:
            return 127, ""
        try:
            said, _ = self.process.communicate(timeout=max(DEADLINE - time.monotonic(), 0.2))
        except subprocess.TimeoutExpired:
            self.process.kill()
            return None, ""
        return self.process.returncode, said.decode("ascii", "ignore")


def read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def slot(address: str) -> str:
    """A PCI address as an Xid has it, such as `0000:3b:00`."""
    return address.lower().split(".")[0][-10:]


def cards(vendor: str) -> "list[str]":
    """The folders of a vendor's GPUs, in the order in which its tools number them."""
    if IS_CONTAINER:
        return []
    folders = sorted(glob.glob(glob.escape(ROOT) + "/sys/bus/pci/devices/*"))
    ours = (it for it in folders if read(it + "/vendor") == vendor)
    return [it for it in ours if read(it + "/class").startswith(("0x03", "0x12"))]


def driver(card: str) -> str:
    link = card + "/driver"
    return os.path.basename(os.readlink(link)) if os.path.islink(link) else ""


def first_line(said: str) -> str:
    return said.strip().split("\n")[0][:200]


def kernel_log() -> str:
    status, said = Tool("dmesg").result()
    if status and not IS_SHARED and "REMUDA_LENT" not in os.environ:
        status, said = Tool("sudo", "-n", "dmesg").result()
    return said


def named(variable: str) -> "list[str]":
    """The GPUs that a variable names. The list ends at the first entry that is not valid."""
    names = []
    for name in os.environ.get(variable, "").replace(" ", "").split(","):
        if not re.match(r"\d+$|GPU-.", name):
            break
        names.append(name)
    return names


def print_usage(index: str, values: "list[str]") -> None:
    print("remuda-gpu " + ",".join([index] + values))


def rows(said: str, query: str) -> "dict[str, list[str]]":
    """What nvidia-smi answered to a query, by each GPU's slot."""
    lines = (line.strip().split(", ", query.count(",")) for line in said.splitlines())
    whole = (it for it in lines if len(it) == query.count(",") + 1)
    return {slot(it[0]): it[1:] for it in whole if re.match(r"\w+:\w\w:\w\w\.\d$", it[0])}


def xid_faults(log: str, address: str, action: str) -> "list[str]":
    found = []
    for xid, words in re.findall(r"NVRM: Xid \((?:PCI:)?" + address + r"\S*\): (\d+),(.*)", log):
        # A driver that says `None` knows that the GPU has recovered, or has been reset since.
        if xid in XIDS or (xid in TRACKED_XIDS and action != "None"):
            words = re.sub(r" (pid|name)=[^,]*,", "", words).strip(" .")[:100]
            found.append(f"has had Xid {xid} ({words}): {REBOOT}")
    return found


def cuda_fault(result: "tuple[int | None, str]", has_mig: bool, waiting: "list[str]") -> str:
    status, said = result
    code = said.strip().split("\n")[-1]
    if status is None:
        return f"CUDA has not started in {LIMIT} s: {REBOOT}"
    # Without libcuda or ctypes there is no telling: the work may bring its own.
    if status or code in ["0"] + CUDA_BUSY or (has_mig and code in CUDA_WITHOUT_INSTANCE):
        return ""
    if code != CUDA_NOT_READY:
        return f"CUDA does not start (cuInit gives error {code}): {REBOOT}"
    state = first_line(Tool("systemctl", "is-active", "nvidia-fabricmanager").result()[1])
    whose = " of GPU " + ", ".join(waiting) if waiting else ""
    return (
        f"CUDA does not start (error 802), as the NVLink fabric{whose} is not up and "
        f"nvidia-fabricmanager is {state or 'unknown'}: start that service, in the driver's version"
    )


def check_nvidia(on_bus: "list[str]") -> int:
    """Returns how many GPUs the driver shows."""
    names = named("CUDA_VISIBLE_DEVICES")
    is_limited = IS_SHARED and "CUDA_VISIBLE_DEVICES" in os.environ
    if not IS_SHARED:
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    # A client of MPS would start a server under this login, or wait for another user's to end.
    os.environ["CUDA_MPS_PIPE_DIRECTORY"] = "/nonexistent"
    tools = [Tool("nvidia-smi", query, "--format=csv,noheader,nounits") for query in QUERIES]
    cuda = Tool(sys.executable, "-ISc", CUDA_INIT) if names or not IS_SHARED else None
    log = kernel_log()
    results = [tool.result() for tool in tools]
    shown, remapped, fabric, recovery = (rows(it[1], query) for it, query in zip(results, QUERIES))

    # A card that is bound to another driver, such as vfio-pci, was taken away on purpose.
    drivers = ["nvidia", "nouveau", ""] if IS_MANAGED else ["nvidia"]
    slots = [slot(card) for card in on_bus if driver(card) in drivers]
    indices = {address: row[0] for address, row in shown.items()}
    for position, address in enumerate(slots):
        if not IS_SHARED or str(position) not in indices.values():
            indices.setdefault(address, str(position))
    # Among different models, CUDA's numbers are not nvidia-smi's.
    is_in_order = (
        len({row[-1] for row in shown.values()}) < 2
        or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    )

    def is_used(address: str) -> bool:
        uuid = shown[address][1] if address in shown else ""
        is_named = any(uuid.startswith(name) for name in names)
        return not IS_SHARED or is_named or (is_in_order and indices[address] in names)

    for address, row in shown.items():
        if is_used(address) or not is_limited:
            print_usage(row[0], row[2:6])
    # The readings need not wait for CUDA, which is slow to start on many GPUs.
    sys.stdout.flush()
    started = cuda.result() if cuda else None
    used = sorted(filter(is_used, indices))
    waiting = []
    for address in used:
        row = shown.get(address, [""] * 9)
        state, outcome = fabric.get(address, ["", ""])
        (action,) = recovery.get(address, [""])
        found = []
        if remapped.get(address) in (["1"], ["Yes"]):
            found.append(f"has failed to remap a bad row of its memory: {REPLACE}")
        found += xid_faults(log, address, action)
        if row[6].isdigit() and int(row[6]):
            found.append(f"has uncorrectable ECC errors ({row[6]}): {REBOOT}")
        if re.search("(?i)reset|reboot|is lost", " ".join(row[2:8] + [action])):
            found.append(f"needs a reset, says its driver: {REBOOT}")
        if state == "Completed" and not re.search("(?i)success|N/A", outcome):
            found.append(f"could not join the NVLink fabric ({outcome}): {REBOOT}")
        if state in ("In Progress", "Not Started"):
            waiting.append(indices[address])
        faults.extend(f"GPU {indices[address]} ({address}) {it}" for it in found)

    status, said = results[0]
    if used and not IS_SHARED:
        if status is None:
            faults.append(f"nvidia-smi has not answered in {LIMIT} s: {REBOOT}")
        # 4 says that this login may not open the GPUs, which is no fault of theirs.
        elif status and status != 4 and not shown:
            faults.append(f"nvidia-smi fails ({first_line(said) or status}): {REBOOT}")
        elif shown:
            lost = (address for address in used if address not in shown)
            faults.extend(f"the GPU at {it} is not shown by nvidia-smi: {REBOOT}" for it in lost)
    if used and started and status != 4:
        has_mig = any(row[7] == "Enabled" for row in shown.values())
        faults.append(cuda_fault(started, has_mig, waiting))
    return len(shown)


def check_amd_card(card: str, index: str, log: str) -> "list[str]":
    """Prints a card's readings, and returns its faults."""
    patterns = ["gpu_busy_percent", "mem_info_vram_*", "hwmon/*/temp[12]_input"]
    patterns += ["ras/*_err_count", "ras/gpu_vram_bad_pages"]
    files = [it for name in patterns for it in sorted(glob.glob(glob.escape(card) + "/" + name))]
    # The driver asks the GPU for these, so a read may hang.
    status, said = Tool("grep", "-Hs", "", "/dev/null", *files).result()
    if status is None:
        return [f"has not answered in {LIMIT} s: {REBOOT}"]

    def figure(name: str, unit: int) -> str:
        match = re.search("/" + name + r":(\d+)$", said, re.MULTILINE)
        return str(int(match.group(1)) // unit) if match else ""

    memory = [figure("mem_info_vram_" + it, 1 << 20) for it in ("used", "total")]
    print_usage(index, [figure("gpu_busy_percent", 1), *memory, figure("temp._input", 1000)])
    found = []
    if re.search(r"gpu_vram_bad_pages:.* : F$", said, re.MULTILINE):
        found.append(f"has failed to retire a bad page of its memory: {REPLACE}")
    for block, count in re.findall(r"/(\w+)_err_count:ue: ([1-9]\d*)", said):
        found.append(f"has uncorrectable errors in its {block} ({count}): {REBOOT}")
    # A user's kernel that hangs causes a reset too, so only one that fails counts.
    resets = re.findall(slot(card) + r"\.\d: .*GPU reset\(\d+\) (\w+)", log)
    if resets[-1:] == ["failed"]:
        found.append(f"has failed to reset: {REBOOT}")
    return found


def check_amd(on_bus: "list[str]") -> None:
    variables = [it + "_VISIBLE_DEVICES" for it in ("ROCR", "HIP", "CUDA")]
    # CUDA's variable is for NVIDIA's GPUs, if the computer has any.
    limits = [it for it in variables[: 2 if cards("0x10de") else 3] if it in os.environ]
    rocminfo = shutil.which("rocminfo") or shutil.which(ROOT + "/opt/rocm/bin/rocminfo")
    bound = [card for card in on_bus if driver(card) == "amdgpu"]
    log = kernel_log() if bound else ""
    for index, card in enumerate(bound):
        is_used = not IS_SHARED or bool(limits and str(index) in named(limits[0]))
        if is_used or not limits:
            found = check_amd_card(card, str(index), log)
            faults.extend(f"GPU {index} ({slot(card)}) {it}" for it in found if is_used)
    if not (IS_MANAGED and rocminfo):
        return
    for card in on_bus:
        # Class 0x0300 may be a server's own display adapter.
        if not driver(card) and not read(card + "/class").startswith("0x0300"):
            faults.append(f"the GPU at {slot(card)} has no driver: load amdgpu, or {REPLACE}")
    if bound and os.access(ROOT + "/dev/kfd", os.R_OK | os.W_OK):
        for variable in limits:
            del os.environ[variable]
        status, said = Tool(rocminfo).result()
        count = len(re.findall("Device Type: *GPU", said))
        if status is None:
            faults.append(f"rocminfo has not answered in {LIMIT} s: {REBOOT}")
        elif status or not count:
            faults.append(f"ROCm does not start (rocminfo shows no GPU): {REBOOT}")


def main() -> None:
    nvidia, amd = cards("0x10de"), cards("0x1002")
    shown = check_nvidia(nvidia) if shutil.which("nvidia-smi") else 0
    check_amd(amd)
    at_boot = "" if IS_SHARED else read(PROGRESS + "/gpus")
    count = max(shown, len(nvidia) + len(amd))
    if at_boot.isdigit() and count < int(at_boot):
        faults.append(f"the node shows {count} of its {at_boot} GPUs: {REPLACE}")
    for fault in list(filter(None, faults))[:1]:
        print("remuda-fault " + fault)


main()
