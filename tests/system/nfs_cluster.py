"""Fixtures for the NFS tests: a local cluster with an export of every kind."""

import configparser
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest

from local_cluster import LocalCluster
from nfs_client import MOUNT, NFS, PORTMAP, Client, mount, settings
from onc_client import Connection, auth_sys

EXPORTS: dict[str, dict[str, str]] = {
    "trusting": {"squash": "none"},
    "plain": {},
    "anonymous": {"squash": "all"},
    "frozen": {"read_only": "yes"},
    "privileged": {"privileged_ports": "yes"},
    "personal": {"local_user": "4321"},
    "elsewhere": {"clients": "127.254.0.0/24, 127.253.0.1"},
    "inner": {"path": "/outer/inner", "squash": "none"},
}
EXPORT_DEFAULTS = {"filesystem": "default", "clients": "127.0.0.0/16", "privileged_ports": "no"}


class NfsCluster(LocalCluster):
    exports = EXPORTS

    def form(self) -> None:
        self.up("--threads", "2")
        self.connections: list[Connection] = []
        self.original_config = (self.directory / "local.conf").read_text()
        config = configparser.ConfigParser()
        config.read_string(self.original_config)
        self.addresses = {node: config[f"node node{node}"]["address"] for node in range(1, 7)}
        self.ports = {program: config.getint("network", f"{name}_port")
                      for program, name in ((NFS, "nfs"), (MOUNT, "mount"), (PORTMAP, "portmap"))}
        self.restart(EXPORTS)

    def restart(self, exports: Iterable[str]) -> None:
        """Restarts all nodes, with these exports after the one that every local cluster has."""
        self.down()
        config = configparser.ConfigParser()
        config.read_string(self.original_config)
        config.read_dict({f"export {name}": EXPORT_DEFAULTS | EXPORTS[name] for name in exports})
        with open(self.directory / "local.conf", "w") as file:
            config.write(file)
        self.up()

    def connect(self, node: int = 1, program: int = NFS, udp: bool = False,
                source: tuple[str, int] | None = None) -> Connection:
        """The connection is closed when the test ends."""
        connection = Connection((self.addresses[node], self.ports[program]), source, udp)
        self.connections.append(connection)
        return connection

    def user(self, uid: int = 1000, gid: int | None = None, *groups: int, node: int = 1,
             source: tuple[str, int] | None = None) -> Client:
        credentials = auth_sys(uid, uid if gid is None else gid, *groups)
        return Client(self.connect(node, source=source), credentials)

    def mount(self, path: str, node: int = 1) -> bytes:
        return mount(self.connect(node, MOUNT), path, auth_sys(0, 0))


@pytest.fixture(scope="module")
def module_cluster(weft: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[NfsCluster]:
    cluster = NfsCluster(weft, tmp_path_factory.mktemp("nfs"))
    try:
        cluster.form()
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def servers(module_cluster: NfsCluster) -> Iterator[NfsCluster]:
    yield module_cluster
    while module_cluster.connections:
        module_cluster.connections.pop().close()


@pytest.fixture
def nfs(servers: NfsCluster) -> Client:
    """User 1000 on node 1."""
    return servers.user()


@pytest.fixture
def home_name(request: pytest.FixtureRequest) -> str:
    return re.sub(r"\W", "_", request.node.name)


@pytest.fixture
def home(servers: NfsCluster, home_name: str) -> bytes:
    """An empty directory of user 1000, by way of the export that squashes nobody."""
    owned = settings(mode=0o755, uid=1000, gid=1000)
    return servers.user(0).mkdir(servers.mount("/trusting"), home_name, owned).handle
