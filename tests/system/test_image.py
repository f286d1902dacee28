"""`weft image build`: what is in an image, and what is refused. test_rack.py boots them."""

import os
import shutil
import stat
import struct
import subprocess

import pytest

from operator_tools import Operator, config_text
from processes import BOOT_FILES, RackError, run

DRIVERS = ["nvme", "virtio_net", "mlx5_core", "ice", "i40e", "bnxt_en"]
FILES = {"weft.efi", "vmlinuz", "initramfs.cpio", "boot.ipxe", "weft.conf", "undionly.kpxe",
         "snponly.efi"}


@pytest.fixture
def operator(weft, tmp_path):
    return Operator(weft, tmp_path)


@pytest.fixture(scope="module")
def built(weft, tmp_path_factory):
    operator = Operator(weft, tmp_path_factory.mktemp("built"))
    operator.build_image(config_text())
    return operator


def unpack(operator):
    """The initramfs's files by name, as another program reads them."""
    root = operator.folder / "unpacked"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    run(["busybox", "cpio", "-i", "-F", operator.image / "initramfs.cpio"], cwd=root)
    return {str(path.relative_to(root)): path for path in root.rglob("*") if not path.is_dir()}


def module_order(files):
    return [name.split(".")[0] for name in files["etc/weft/modules"].read_text().split()]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_image_is_at_most_32_mb(built):
    assert set(contents(built.image)) == FILES
    assert (built.image / "weft.efi").stat().st_size <= 32_000_000


def test_the_initramfs_holds_one_program_and_data(built):
    files = unpack(built)
    modules = {f"lib/modules/{name}" for name in files["etc/weft/modules"].read_text().split()}
    assert set(files) - modules == {"init", "etc/weft/weft.conf", "etc/weft/authority.crt",
                                    "etc/weft/modules"}
    assert [name for name, path in files.items() if path.stat().st_mode & 0o111] == ["init"]
    assert files["etc/weft/weft.conf"].read_text() == config_text()
    assert (files["etc/weft/authority.crt"].read_text() ==
            (built.credential / "authority.crt").read_text())
    order = module_order(files)
    assert set(DRIVERS) <= set(order)
    assert order.index("nvme-auth") < order.index("nvme-core") < order.index("nvme")


def test_init_is_this_program_without_debug_information(built):
    init = unpack(built)["init"]
    assert b".debug_info" in built.weft.read_bytes()
    assert b".debug_info" not in init.read_bytes()
    assert "There are no sections" in run(["env", "LC_ALL=C", "readelf", "--sections", init])
    assert run([init, "version"]) == run([built.weft, "version"])


def test_the_single_file_holds_the_same_kernel_and_initramfs(built, tmp_path):
    for section, name in (".linux", "vmlinuz"), (".initrd", "initramfs.cpio"):
        run(["objcopy", "-O", "binary", "-j", section, built.image / "weft.efi", tmp_path / name])
        assert (tmp_path / name).read_bytes() == (built.image / name).read_bytes()


def test_no_key_is_served(built):
    keys = list(built.credential.glob("*.key"))
    assert len(keys) == 2
    assert stat.S_IMODE(built.credential.stat().st_mode) == 0o700
    for key in keys:
        first_line = key.read_bytes().splitlines()[1]
        assert not any(first_line in served for served in contents(built.image).values())


def test_two_builds_give_the_same_bytes(built, tmp_path):
    elsewhere = shutil.copy(built.weft, tmp_path / "other-name")
    config = shutil.copy(built.config, tmp_path / "other.conf")
    os.utime(config, (1, 1))
    subprocess.run([elsewhere, "image", "build", config, "-o", "a/b", "--credential",
                    built.credential, "--boot-files", BOOT_FILES],
                   cwd=tmp_path, env={"TZ": "Asia/Tokyo"}, umask=0o077, check=True)
    assert contents(tmp_path / "a/b") == contents(built.image)


def test_named_modules_come_after_what_they_need(operator):
    operator.build_image(config_text(boot="modules = r8169, NVMe_Core, virtio-pci"))
    order = module_order(unpack(operator))
    assert order.index("libphy") < order.index("realtek") < order.index("r8169")
    assert len(order) == len(set(order))


def test_named_firmware_is_where_the_kernel_looks(operator, tmp_path):
    (tmp_path / "firmware/intel/ice").mkdir(parents=True)
    (tmp_path / "firmware/intel/ice/ice-1.pkg").write_bytes(b"odd")
    (tmp_path / "firmware/intel/ice/ice.pkg").symlink_to("ice-1.pkg")
    operator.build_image(config_text(boot="firmware = intel/ice/ice.pkg"),
                         "--firmware", tmp_path / "firmware")
    assert unpack(operator)["lib/firmware/intel/ice/ice.pkg"].read_bytes() == b"odd"


def test_another_kernel_can_be_named(operator, tmp_path):
    kernel = tmp_path / "vmlinuz-other"
    kernel.write_bytes((BOOT_FILES / "vmlinuz").read_bytes() + b"other")
    operator.build_image(config_text(), "--kernel", kernel, "--modules", BOOT_FILES / "modules")
    assert (operator.image / "vmlinuz").read_bytes() == kernel.read_bytes()


def test_the_console_is_the_configs_and_the_only_one(operator):
    operator.build_image(config_text(boot="console = ttyS1,57600n8"))
    lines = [line for line in (operator.image / "boot.ipxe").read_text().splitlines()
             if "console=" in line]
    assert len(lines) == 2
    assert all(line.count("console=") == 1 and "console=ttyS1,57600n8" in line for line in lines)


@pytest.mark.parametrize("config, options, message", [
    (config_text(boot="modules = mlx9"), [], 'no module "mlx9"'),
    (config_text(boot="firmware = no/such.bin"), [], "no/such.bin: No such file"),
    (config_text().replace("4+2", "16+2"), [], r"rack.conf:\d+: .*16\+2"),
    (config_text(), ["--kernel", "/bin/sh"], "--kernel and --modules go together"),
    (config_text(), ["--kernel", "/bin/sh", "--modules", "/"], "no x86 Linux kernel"),
], ids=["module", "firmware", "stripe", "half a kernel", "no kernel"])
def test_bad_input_is_named_and_leaves_the_last_image(operator, config, options, message):
    operator.build_image(config_text())
    before = contents(operator.image)
    with pytest.raises(RackError, match=message):
        operator.build_image(config, *options)
    assert contents(operator.image) == before


@pytest.mark.parametrize("size", [20_000_000, 31_000_000, 40_000_000])
def test_an_image_over_the_limit_is_refused(operator, tmp_path, size):
    with open(tmp_path / "big.bin", "wb") as file:
        file.truncate(size)
    with pytest.raises(RackError, match="32000000"):
        operator.build_image(config_text(boot="firmware = big.bin"), "--firmware", tmp_path)
    assert not contents(operator.image)


@pytest.mark.parametrize("stub", [b"", b"MZ" + bytes(58) + struct.pack("<I", 2**32 - 1)],
                         ids=["empty", "pointer past the end"])
def test_a_damaged_efi_stub_is_refused(operator, tmp_path, stub):
    files = tmp_path / "files"
    files.mkdir()
    for name in "vmlinuz", "modules", "undionly.kpxe", "snponly.efi":
        (files / name).symlink_to(BOOT_FILES / name)
    (files / "linuxx64.efi.stub").write_bytes(stub)
    with pytest.raises(RackError, match="linuxx64.efi.stub: it is no EFI program"):
        operator.build_image(config_text(), "--boot-files", files)


@pytest.mark.parametrize("credential", ["image", "image/keys/rack", "link/keys",
                                        "new/../image/keys"])
def test_the_credential_is_never_made_in_what_gets_served(operator, tmp_path, credential):
    operator.config.write_text(config_text())
    (tmp_path / "link").symlink_to("image")
    with pytest.raises(RackError, match="which is public"):
        run([operator.weft, "image", "build", "rack.conf", "-o", "image/", "--credential",
             credential], cwd=tmp_path)
    assert not contents(operator.image)
