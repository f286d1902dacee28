"""A server, as QEMU emulates it. Its serial port is its log."""

import functools
import json
import socket
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import network
from processes import BOOT_FILES, Command, Daemon, RackError

QEMU = ["qemu-system-x86_64", "-machine", "q35", "-nodefaults", "-display", "none",
        "-serial", "stdio"]
KVM = ["-accel", "kvm", "-cpu", "host"]
TCG = ["-accel", "tcg,tb-size=256", "-cpu", "max"]
KVM_TRIAL_SECONDS = 5
UEFI_FIRMWARE = "/usr/share/ovmf/OVMF.fd"
HOT_PLUG_SLOTS = 2


@functools.cache
def kvm_works() -> bool:
    """Some nested machines offer KVM and then cannot run a kernel, so this tries one."""
    trial: Command = [*QEMU, *KVM, "-no-reboot", "-kernel", BOOT_FILES / "vmlinuz",
                      "-append", "console=ttyS0 quiet panic=-1"]
    try:
        result = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True,
                                timeout=KVM_TRIAL_SECONDS)
    except subprocess.TimeoutExpired:
        return False
    return b"Unable to mount root fs" in result.stdout


@dataclass
class Drive:
    size_bytes: int = 2 << 30
    sector_bytes: int = 512


@dataclass
class Machine:
    name: str
    folder: Path
    macs: list[str]
    serial: str = ""
    drives: list[Drive] = field(default_factory=list)
    processors: int = 1
    memory_mib: int = 1024
    uefi: bool = False
    _daemon: Daemon | None = None

    @property
    def console(self) -> Daemon:
        """What the machine has said since it was last switched on."""
        assert self._daemon is not None
        return self._daemon

    def drive_path(self, index: int) -> Path:
        return self.folder / f"{self.name}-drive{index}.img"

    def power_on(self, boot: Command = ()) -> None:
        """Boots by PXE, unless `boot` has QEMU's options for another way."""
        command: list[str | Path] = [
            *QEMU, *(KVM if kvm_works() else TCG), "-m", str(self.memory_mib),
            "-smp", str(self.processors), "-smbios", f"type=1,serial={self.serial}",
            "-qmp", f"unix:{self._monitor_name()},abstract=on,server=on,wait=off", *boot]
        if self.uefi:
            command += ["-bios", UEFI_FIRMWARE]
        for index, mac in enumerate(self.macs):
            backend, device = self._nic(index, mac)
            if boot or self.uefi:
                device += ",romfile="  # UEFI then uses its own PXE, and must fetch iPXE by TFTP
            if not boot:
                device += f",bootindex={index}"
            command += ["-netdev", backend, "-device", device]
        for index, drive in enumerate(self.drives):
            backend, device = self._drive(index, drive)
            command += ["-drive", backend, "-device", device]
        for slot in range(HOT_PLUG_SLOTS):
            command += ["-device", f"pcie-root-port,id=slot{slot},chassis={slot + 1}"]
        self._daemon = Daemon(command, self.folder / f"{self.name}.log")

    def power_off(self) -> None:
        if self._daemon is not None:
            self._daemon.kill()
            self._daemon = None

    def plug_nic(self, mac: str) -> None:
        backend, device = self._nic(len(self.macs), mac)
        self.macs.append(mac)
        self.monitor(f"netdev_add {backend}")
        self.monitor(f"device_add {device},romfile=,bus=slot0")

    def plug_drive(self, drive: Drive) -> None:
        backend, device = self._drive(len(self.drives), drive)
        self.drives.append(drive)
        self.monitor(f"drive_add 0 {backend}")
        self.monitor(f"device_add {device},bus=slot1")

    def monitor(self, command: str) -> None:
        """Runs a command of QEMU's monitor that prints nothing of note."""
        requests = [{"execute": "qmp_capabilities"},
                    {"execute": "human-monitor-command", "arguments": {"command-line": command}}]
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(f"\0{self._monitor_name()}")
            replies = (reply for reply in map(json.loads, connection.makefile())
                       if "return" in reply or "error" in reply)
            for request in requests:
                connection.sendall(json.dumps(request).encode())
                reply = next(replies)
                if reply.get("return") not in ({}, "", "OK\r\n"):
                    raise RackError(f"QEMU refused `{command}`: {reply}")

    def _monitor_name(self) -> str:
        """An abstract socket, so it is private to the network namespace."""
        return f"{self.name}-monitor"

    def _nic(self, index: int, mac: str) -> tuple[str, str]:
        port = f"{self.name}-{index}"
        network.plug(port)
        return (f"tap,id=nic{index},ifname={port},script=no,downscript=no",
                f"virtio-net-pci,netdev=nic{index},mac={mac}")

    def _drive(self, index: int, drive: Drive) -> tuple[str, str]:
        path = self.drive_path(index)
        with path.open("ab") as file:
            file.truncate(drive.size_bytes)
        # The host's page cache survives QEMU, so flushing it would only cost time.
        return (f"if=none,id=drive{index},format=raw,cache=unsafe,file={path}",
                f"nvme,drive=drive{index},serial={self.name}-{index},"
                f"logical_block_size={drive.sector_bytes},physical_block_size={drive.sector_bytes}")
