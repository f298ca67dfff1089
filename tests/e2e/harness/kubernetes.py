"""A real Kubernetes control plane on loopback. It has no nodes, so pods are admitted but never run."""

import contextlib
import json

import requests

from .process import CANARY, free_port
from .programs import program
from .server import Server
from .tls import authority


class Etcd(Server):
    def __init__(self):
        self.executable = program("etcd")
        super().__init__()
        self.url = f"http://{self.host}:{self.port}"

    def command(self):
        peer = f"http://{self.host}:{free_port()}"
        return [
            self.executable,
            *(f"--{kind}-client-urls={self.url}" for kind in ("listen", "advertise")),
            *(f"--{kind}-peer-urls={peer}" for kind in ("listen", "initial-advertise")),
            f"--initial-cluster=default={peer}",
        ]

    def probe(self):
        requests.get(f"{self.url}/health", timeout=10).raise_for_status()


class ApiServer(Server):
    """`kubeconfig` is a file for an administrator."""

    def __init__(self, etcd):
        self.executable = program("kube-apiserver")
        super().__init__()
        self.etcd = etcd
        self.url = f"https://{self.host}:{self.port}"
        self.kubeconfig = self.folder / "kubeconfig"

    def prepare(self):
        (self.folder / "tokens.csv").write_text(f"{CANARY},admin,1,system:masters\n")
        cluster = {"server": self.url, "certificate-authority": str(authority().cert)}
        kubeconfig = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": CANARY}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(kubeconfig))

    def command(self):
        return [
            self.executable,
            f"--etcd-servers={self.etcd.url}",
            f"--bind-address={self.host}",
            f"--advertise-address={self.host}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.identity.cert}",
            f"--tls-private-key-file={self.identity.key}",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self.identity.cert}",
            f"--service-account-signing-key-file={self.identity.key}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
        ]

    def probe(self):
        self.request("GET", "/readyz").raise_for_status()

    def request(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {CANARY}"}
        options = {"json": body, "headers": headers, "verify": authority().cert, "timeout": 60}
        return requests.request(method, self.url + path, **options)

    def api(self, path, body=None):
        """GET, or with a body POST. The call must succeed."""
        response = self.request("POST" if body else "GET", path, body)
        assert response.ok, response.text
        return response.json()


class Controllers(Server):
    """Turns Deployments into pods."""

    def __init__(self, api_server):
        self.executable = program("kube-controller-manager")
        super().__init__()
        self.api_server = api_server

    def command(self):
        return [
            self.executable,
            f"--kubeconfig={self.api_server.kubeconfig}",
            "--controllers=deployment,replicaset,serviceaccount,disruption",
            "--leader-elect=false",
            "--secure-port=0",
        ]

    def probe(self):
        self.api_server.api("/api/v1/namespaces/default/serviceaccounts/default")


@contextlib.contextmanager
def control_plane():
    with Etcd() as etcd, ApiServer(etcd) as api_server, Controllers(api_server):
        yield api_server
