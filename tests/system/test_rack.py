"""Machines that boot the real image under QEMU, each test in a network namespace of its own."""

import http.client
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import network
from machine import Drive, Machine
from operator_tools import Operator, config_text, node_address, node_mac, node_serial
from processes import BOOT_FILES, PATIENCE_SECONDS, ROOT, RackError, run

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")

STRANGER_MAC = "02:77:00:00:00:99"
READY = "waiting for `weft cluster create`"
HTTP_PORT = 8069
IPXE_AS_KERNEL = BOOT_FILES.parent / "src/ipxe/usr/lib/ipxe/ipxe.lkrn"


def run_rack(weft, folder, *options):
    subprocess.run([sys.executable, "-B", ROOT / "tests/rack/rack.py", "--weft", weft,
                    "--folder", folder / "rack", *options], check=True)


def test_the_short_rack(weft, tmp_path):
    run_rack(weft, tmp_path, "--short")


@pytest.mark.long
def test_the_full_rack(weft, tmp_path):
    run_rack(weft, tmp_path)


@pytest.fixture(scope="module")
def operator(weft, tmp_path_factory):
    made = Operator(weft, tmp_path_factory.mktemp("operator"))
    made.build_image(config_text(boot="modules = 8021q"))
    return made


@pytest.fixture
def switch():
    with network.private_network():
        yield


@pytest.fixture
def server(switch, operator):
    daemon = operator.serve_image()
    yield daemon
    daemon.stop()


@pytest.fixture
def machine(switch, tmp_path):
    made = Machine("machine", tmp_path, [node_mac(1)], drives=[Drive(64 << 20)])
    yield made
    made.power_off()


def direct_boot(operator, initramfs=None, words=""):
    """QEMU loads the kernel itself, which is quicker than PXE."""
    return ["-kernel", operator.image / "vmlinuz",
            "-initrd", initramfs or operator.image / "initramfs.cpio",
            "-append", f"console=ttyS0 quiet no_timer_check {words}"]


def get(address, port, path, source=network.SERVER_ADDRESS, method="GET"):
    connection = http.client.HTTPConnection(address, port, PATIENCE_SECONDS, (source, 0))
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def assert_answers_as(machine, number):
    machine.console.wait_for(f"node{number} at {node_address(number)}: .*{READY}")
    assert b"unavailable" in get(node_address(number), 80, "/health")[1]


def assert_drives_are_blank(machine):
    for index in range(len(machine.drives)):
        assert not machine.drive_path(index).read_bytes().strip(b"\0")


# ---- PID 1

def test_uefi_boots_the_single_file_from_a_disk_and_the_drivers_load(operator, machine, tmp_path):
    (tmp_path / "disk/EFI/BOOT").mkdir(parents=True)
    os.link(operator.image / "weft.efi", tmp_path / "disk/EFI/BOOT/BOOTX64.EFI")
    machine.uefi = True
    machine.power_on(["-drive", f"if=none,id=disk,format=raw,readonly=on,file=fat:{tmp_path}/disk",
                      "-device", "virtio-blk-pci,drive=disk,bootindex=0"])
    assert_answers_as(machine, 1)
    output = machine.console.output()
    assert {"nvme", "virtio_net", "mlx5_core", "ice", "i40e", "bnxt_en", "8021q"} <= set(
        re.findall(r" loaded (\S+)\n", output))
    assert "warning" not in output
    assert_drives_are_blank(machine)


def test_a_machine_is_matched_by_its_serial_number(operator, machine):
    machine.macs = [STRANGER_MAC]
    machine.serial = f" {node_serial(3).lower()} "
    machine.power_on(direct_boot(operator))
    machine.console.wait_for(f"waiting for the NIC {node_mac(3)}")
    assert_answers_as(machine, 3)


@pytest.mark.long
def test_the_listed_nic_is_taken_among_others(operator, machine):
    machine.macs = [STRANGER_MAC, node_mac(2)]
    machine.power_on(direct_boot(operator))
    machine.console.wait_for(rf"network: {node_address(2)}/24 on \w+ \({node_mac(2)}\)")
    assert_answers_as(machine, 2)
    assert node_mac(2) in run(["ip", "neighbour", "show", node_address(2)])


@pytest.mark.parametrize("macs, serial, message", [
    ([STRANGER_MAC, "02:77:00:00:00:98"], "S 123",
     f'unknown machine: serial "S 123", MACs {STRANGER_MAC} 02:77:00:00:00:98'),
    ([node_mac(1)], node_serial(2), "ambiguous machine: .* match both node2 and node1"),
], ids=["unknown", "ambiguous"])
@pytest.mark.long
def test_a_machine_that_is_no_one_node_says_so_and_changes_nothing(operator, machine, macs, serial,
                                                                   message):
    machine.macs = macs
    machine.serial = serial
    machine.power_on(direct_boot(operator))
    machine.console.wait_for(message)
    time.sleep(1)
    assert re.search(message, machine.console.output().splitlines()[-1])
    assert_drives_are_blank(machine)
    assert macs[0] not in run(["bridge", "fdb", "show"]), "it has sent a frame"


@pytest.mark.long
def test_a_late_nic_link_and_drive_are_waited_for(operator, machine):
    machine.macs = []
    machine.drives = []
    machine.power_on(direct_boot(operator))
    machine.console.wait_for("MACs none.*waiting for a NIC")
    machine.monitor("stop")
    machine.plug_nic(node_mac(4))
    machine.monitor("set_link nic0 off")
    machine.monitor("cont")
    machine.console.wait_for("waiting for a link on eth0")
    time.sleep(1)
    assert "network:" not in machine.console.output()
    machine.monitor("set_link nic0 on")
    machine.console.wait_for("waiting for an NVMe drive")
    machine.plug_drive(Drive(sector_bytes=4096))
    machine.console.wait_for("drive /dev/ng0n1: .* in sectors of 4096 bytes")
    assert_answers_as(machine, 4)


@pytest.mark.long
def test_a_damaged_image_stays_up_to_say_so_and_a_panic_reboots(operator, machine, tmp_path):
    damaged = tmp_path / "damaged.cpio"
    archive = (operator.image / "initramfs.cpio").read_bytes()
    damaged.write_bytes(archive.replace(b"name = rack\nstripe = 4+2", b"name = rack\nstripe = 9+2"))
    machine.power_on(direct_boot(operator, damaged, "sysrq_always_enabled"))
    machine.console.wait_for(r"stuck: the image is damaged: /etc/weft/weft.conf:\d+: ")
    time.sleep(1)
    assert "panic" not in machine.console.output()
    machine.monitor("sendkey alt-sysrq-c")
    machine.console.wait_for("(?s)Kernel panic.*Weft .* is starting")


# ---- `weft image serve`

@pytest.mark.long
def test_uefi_boots_by_pxe_through_ipxe(server, machine):
    machine.uefi = True
    machine.power_on()
    assert_answers_as(machine, 1)
    assert re.search(r"(?s)sent \S+/snponly.efi.*node1: sending weft.efi", server.output())


@pytest.mark.long
def test_bios_boots_through_the_served_ipxe(server, machine, tmp_path):
    # QEMU's own PXE is iPXE already, so this script stands in for a NIC that has another.
    script = tmp_path / "firmware.ipxe"
    script.write_text("#!ipxe\ndhcp\nchain tftp://${next-server}/undionly.kpxe\n")
    machine.power_on(["-kernel", IPXE_AS_KERNEL, "-initrd", script])
    assert_answers_as(machine, 1)
    assert re.search(r"(?s)sent \S+/undionly.kpxe.*node1: sending vmlinuz", server.output())


def ask_dhcp(folder, mac, *options):
    """The offered address and boot file, or None."""
    script = folder / "lease.sh"
    script.write_text('#!/bin/sh\n[ "$1" != bound ] || echo "$ip $boot_file"\n')
    script.chmod(0o755)
    run(["ip", "link", "add", "asker", "address", mac, "up", "type", "veth", "peer", "port"])
    run(["ip", "link", "set", "port", "master", network.BRIDGE, "up"])
    try:
        return run(["busybox", "udhcpc", "-i", "asker", "-fnq", "-t", "4", "-T", "1", "-s", script,
                    *options]).strip()
    except RackError:
        return None
    finally:
        run(["ip", "link", "delete", "asker"])


def test_dhcp_answers_only_listed_machines_each_with_its_loader(server, tmp_path):
    assert ask_dhcp(tmp_path, node_mac(5), "-x", "93:0000") == f"{node_address(5)} undionly.kpxe"
    assert ask_dhcp(tmp_path, node_mac(6), "-x", "93:0007") == f"{node_address(6)} snponly.efi"
    assert ask_dhcp(tmp_path, STRANGER_MAC) is None


def test_http_serves_only_the_image_and_only_to_nodes(server, operator):
    run(["ip", "address", "add", f"{node_address(1)}/24", "dev", network.BRIDGE])
    (operator.image / "notes.txt").write_text("not for the machines")

    def ask(path, source=node_address(1), method="GET"):
        return get(network.SERVER_ADDRESS, HTTP_PORT, path, source, method)

    assert ask("/weft.efi") == (200, (operator.image / "weft.efi").read_bytes())
    assert ask("/weft.efi", source=network.SERVER_ADDRESS)[0] == 403
    assert ask("/weft.efi", method="PUT")[0] == 405
    assert ask("/notes.txt")[0] == 404
    assert ask("/../credential/operator.key")[0] == 404


def test_an_image_that_is_built_again_is_served_at_once(switch, weft, tmp_path):
    operator = Operator(weft, tmp_path)
    operator.build_image(config_text())
    run(["ip", "address", "add", f"{node_address(1)}/24", "dev", network.BRIDGE])
    server = operator.serve_image()
    try:
        for console in "ttyS1", "ttyS2":
            operator.build_image(config_text(boot=f"console = {console}"))
            script = get(network.SERVER_ADDRESS, HTTP_PORT, "/boot.ipxe", node_address(1))[1]
            assert f"console={console} " in script.decode()
    finally:
        server.stop()


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_dnsmasq_runs_as_nobody_and_ends_with_the_server(server, ending):
    child, folder = server.wait_for(r"dnsmasq-tftp\[(\d+)\]: TFTP root is (\S+)/tftp").groups()
    assert re.search(r"Uid:\s+65534", Path(f"/proc/{child}/status").read_text())
    getattr(server, ending)()
    server_ports = ["ss", "--no-header", "--listening", "--udp", "--tcp"]
    deadline = time.monotonic() + PATIENCE_SECONDS
    while run(server_ports):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    if ending == "stop":
        assert server.process.returncode == 0
        assert not Path(folder).exists()
    run(["rm", "-rf", folder])


@pytest.mark.parametrize("interface, message", [
    ("eth9", 'no interface "eth9"'),
    ("lo", f"ip address add {network.SERVER_ADDRESS}/24 dev lo"),
])
def test_an_unusable_interface_is_named(switch, operator, interface, message):
    with pytest.raises(RackError, match=message):
        run([operator.weft, "image", "serve", operator.image, "--interface", interface])
