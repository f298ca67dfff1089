"""What all test servers share: a port, a folder, a certificate and ways to fail."""

import hashlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

from .process import SERVER_ZONE, Process, free_port, hand_to_nobody, new_folder, run
from .programs import CACHE, version_of
from .tls import authority


class Server:
    """Started by `with` or start(). A subclass gives command(), probe() and maybe the hooks."""

    host = "127.0.0.1"
    unprivileged = False  # true where the server refuses to run as root
    stop_signal = signal.SIGTERM

    def __init__(self, names=("localhost", "127.0.0.1"), extra=()):
        """`names` go in its certificate, and `extra` on its command line."""
        self.port = free_port()
        self.folder = new_folder(type(self).__name__.lower())
        self.identity = authority().issue(*names, folder=self.folder)
        self.extra = list(extra)
        self.process = None

    def command(self):
        raise NotImplementedError

    def probe(self):
        """Raise unless the server is serving."""
        raise NotImplementedError

    def prepare(self):
        """Runs before the first start."""

    def provision(self):
        """Runs after the first start."""

    def start(self):
        first = self.process is None
        if first:
            self.prepare()
            if self.unprivileged:
                hand_to_nobody(self.folder)
        self.process = Process(
            [*self.command(), *self.extra],
            self.folder / "server.log",
            self.unprivileged,
            cwd=self.folder,
            env={**os.environ, "TZ": SERVER_ZONE},
        )
        self.process.wait_for(self._serving, f"{type(self).__name__} to start")
        if first:
            self.provision()
        return self

    def _serving(self):
        try:
            self.probe()
        except Exception:  # each stock client has errors of its own
            return False
        return True

    def stop(self):
        self.process.thaw()
        self.process.stop(self.stop_signal)

    def kill(self):
        self.process.kill()

    def freeze(self):
        self.process.freeze()

    def thaw(self):
        self.process.thaw()

    def restart(self):
        """Stop it if it runs, and start it on the same port and data."""
        self.stop()
        self.start()

    @property
    def log(self):
        return self.process.log

    def close(self):
        if self.process:
            self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def copy_initial_data(self, executable, initialize):
        """Fill `data` with what the command `initialize` makes; that runs once for each version."""
        recipe = repr((version_of(executable), initialize)).encode()
        template = CACHE / "data" / hashlib.sha256(recipe).hexdigest()[:16]
        if not template.exists():
            draft = Path(tempfile.mkdtemp(dir=self.folder))
            if self.unprivileged:
                hand_to_nobody(draft)
            run([part.format(draft / "data") for part in initialize], self.unprivileged, cwd=draft)
            template.parent.mkdir(exist_ok=True)
            staged = tempfile.mkdtemp(dir=template.parent)
            shutil.move(draft / "data", staged)
            try:
                os.rename(staged, template)
            except OSError:  # another session was quicker
                shutil.rmtree(staged)
        run(["cp", "-a", "--sparse=always", template / "data", self.folder / "data"])
