"""A machine with the Linux kernel's NFS client, which runs the host's programs over 9p."""

import lzma
import shlex
import shutil
import tempfile
from pathlib import Path

import network
from machine import Machine
from processes import BOOT_FILES, RackError, run

ADDRESS = f"{network.SUBNET}.100"
MOUNT_POINT = "/mnt"
MODULES = ["virtio_net", "9pnet_virtio", "9p", "nfsv3"]
BUSYBOX = "/bin/busybox"
COMMAND_SECONDS = 1800

# Each line from the serial port is a number and a command.
INIT = f"""#!/busybox sh
set -e
/busybox mkdir -p /host
for module in /*.ko; do /busybox insmod "$module"; done
/busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 root /host
/busybox mount -t proc proc /host/proc
/busybox mount -t devtmpfs dev /host/dev
/busybox ip link set eth0 mtu {network.MTU} up
/busybox ip address add {ADDRESS}/24 dev eth0
/busybox stty -echo
set +e
echo "client ready"
while read -r number command; do
    echo "begin $number"
    /busybox chroot /host /bin/sh -ec "$command" </host/dev/null
    echo "end $number with $?"
done
"""


def modules_in_order() -> list[Path]:
    """modules.dep lists all that a module needs, the deepest last."""
    needs = {}
    for line in (BOOT_FILES / "modules/modules.dep").read_text().splitlines():
        paths = line.replace(":", "").split()
        needs[Path(paths[0]).name.split(".")[0]] = paths
    ordered = dict.fromkeys(path for name in MODULES for path in reversed(needs[name]))
    return [BOOT_FILES / "modules" / path for path in ordered]


def build_initramfs(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        shutil.copy(BUSYBOX, root)
        (root / "init").write_text(INIT)
        (root / "init").chmod(0o755)
        for index, module in enumerate(modules_in_order()):
            (root / f"{index:02}.ko").write_bytes(lzma.decompress(module.read_bytes()))
        run([BUSYBOX, "cpio", "-o", "-H", "newc", "-F", archive], cwd=root,
            text_in="".join(f"{path.name}\n" for path in root.iterdir()))


class Client:
    def __init__(self, folder: Path) -> None:
        self.machine = Machine("client", folder, ["02:77:00:00:00:64"])
        self._count = 0

    def power_on(self) -> None:
        initramfs = self.machine.folder / "client.cpio"
        build_initramfs(initramfs)
        self.machine.power_on([
            "-no-reboot", "-kernel", BOOT_FILES / "vmlinuz", "-initrd", initramfs,
            "-append", "console=ttyS0 quiet panic=-1 ipv6.disable=1 no_timer_check",
            "-virtfs",
            "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap"])

    def shell(self, command: str) -> str:
        """Runs one line, which stops at its first failure, and returns its output."""
        console = self.machine.console
        console.wait_for("client ready")
        self._count += 1
        console.send(f"{self._count} PATH=/usr/bin:/bin; {command}")
        output, status = console.wait_for(
            rf"(?s)begin {self._count}\n(.*)end {self._count} with (\d+)\n",
            COMMAND_SECONDS).groups()
        if status != "0":
            raise RackError(f"on the client, `{command}` ended with {status}:\n{output[-2000:]}")
        return output

    def run(self, *words: str | Path) -> str:
        return self.shell(shlex.join(map(str, words)))

    def mount(self, address: str, export: str) -> None:
        """The kernel itself asks portmap and MOUNT, over TCP."""
        self.run(BUSYBOX, "mount", "-t", "nfs", "-o", "vers=3,proto=tcp,nolock,hard",
                 f"{address}:{export}", MOUNT_POINT)

    def unmount(self) -> None:
        self.run(BUSYBOX, "umount", MOUNT_POINT)

    def drop_caches(self) -> None:
        self.shell("sync; echo 3 >/proc/sys/vm/drop_caches")
