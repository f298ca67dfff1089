"""A real Vault server. It stores in files, so that it can be restarted and sealed."""

import json

import requests

from .process import CANARY, free_port, wait_until
from .programs import program
from .server import Server
from .tls import authority


class Vault(Server):
    """Serves `address` and `tls_address`, with KV v2 at secret/. `token` may do anything."""

    token = f"{CANARY}-token"

    def __init__(self, **options):
        self.executable = program("vault")
        super().__init__(**options)
        self.tls_port = free_port()
        self.address = f"http://{self.host}:{self.port}"
        self.tls_address = f"https://{self.host}:{self.tls_port}"
        self._unseal_key = None

    @property
    def env(self):
        """The variables that point a worker at this server."""
        return {"VAULT_ADDR": self.address, "VAULT_TOKEN": self.token}

    def prepare(self):
        tls = {
            "address": f"{self.host}:{self.tls_port}",
            "tls_cert_file": str(self.identity.cert),
            "tls_key_file": str(self.identity.key),
            "tls_client_ca_file": str(authority().cert),
        }
        plain = {"address": f"{self.host}:{self.port}", "tls_disable": True}
        settings = {
            "storage": {"file": {"path": "data"}},
            "listener": [{"tcp": plain}, {"tcp": tls}],
            "disable_mlock": True,
            "disable_clustering": True,  # or it also takes the port after each of ours
            "api_addr": self.address,
        }
        (self.folder / "vault.json").write_text(json.dumps(settings))

    def command(self):
        return [self.executable, "server", "-config=vault.json"]

    def probe(self):
        if self.api("GET", "sys/seal-status")["initialized"]:
            self.unseal()

    def provision(self):
        keys = self.api("PUT", "sys/init", {"secret_shares": 1, "secret_threshold": 1})
        self._unseal_key = keys["keys"][0]
        self.unseal()
        self.api("POST", "auth/token/create-orphan", {"id": self.token}, keys["root_token"])
        self.api("POST", "sys/mounts/secret", {"type": "kv", "options": {"version": "2"}})
        wait_until(lambda: self.request("GET", "secret/config").ok, "the KV mount")

    def request(self, method, path, body=None, token=token):
        """The response to one call; `path` follows /v1/."""
        headers = {"X-Vault-Token": token}
        url = f"{self.address}/v1/{path}"
        return requests.request(method, url, json=body, headers=headers, timeout=60)

    def api(self, method, path, body=None, token=token):
        """The JSON of a call that must succeed."""
        response = self.request(method, path, body, token)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def put(self, path, **fields):
        """Store a secret under secret/, and return the `login` that refers to it."""
        self.api("POST", f"secret/data/{path}", {"data": fields})
        return f"vault:secret/{path}"

    def get(self, path):
        return self.api("GET", f"secret/data/{path}")["data"]["data"]

    def seal(self):
        self.api("PUT", "sys/seal")

    def unseal(self):
        self.api("PUT", "sys/unseal", {"key": self._unseal_key})
