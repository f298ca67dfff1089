"""A real SQL Server, which tests use only when SLUICE_TEST_SQLSERVER_URL names one.

The URL's login must be able to create databases and logins, and the server must take plaintext
connections. What the tests create there is dropped at the end of the session.
"""

import contextlib
import ipaddress
import os
import re
import socket
import urllib.parse

import pytds

from .databases import Database
from .process import CANARY, unique

URL = os.environ.get("SLUICE_TEST_SQLSERVER_URL")


def networks():
    """What `network.allow` needs for that server."""
    found = socket.getaddrinfo(urllib.parse.urlsplit(URL).hostname, None) if URL else []
    return sorted({str(ipaddress.ip_network(each[4][0])) for each in found})


class SqlServerDatabase(Database):
    @property
    def url(self):
        user, password = (urllib.parse.quote(part, safe="") for part in (self.user, self.password))
        return f"sqlserver://{user}:{password}@{self.host}:{self.port}/{self.name}"

    @property
    def admin(self):
        return self.server.admin.but(name=self.name)

    def placeholder(self, number):
        return f"@p{number}"

    def run(self, *scripts):
        """CREATE VIEW and its kin need a batch of their own, which ends at the next semicolon."""
        alone = r"(?is)(\bCREATE\s+(?:VIEW|SCHEMA)\b[^;]*);?"
        batches = [part for script in scripts for part in re.split(alone, script)]
        super().run(*(batch for batch in batches if batch.strip()))


class SqlServer:
    engine = "sqlserver"

    def __init__(self, url=URL):
        parts = urllib.parse.urlsplit(url)
        self.host, self.port = parts.hostname, parts.port or 1433
        user, password = map(urllib.parse.unquote, (parts.username, parts.password))
        self.admin = SqlServerDatabase(self, "master", self.port, user, password, self.host)
        self._prefix = f"sluice_{os.getpid()}_"
        self._login = self._prefix + "app"
        self._undo = contextlib.ExitStack()

    def start(self):
        self.admin.run(f"CREATE LOGIN {self._login} WITH PASSWORD = '{CANARY}'")
        self._undo.callback(self.admin.run, f"DROP LOGIN {self._login}")
        return self

    def database(self, name=None):
        """Create an empty database, whose owner is no sysadmin."""
        name = name or self._prefix + unique("db")
        self.admin.run(f"CREATE DATABASE [{name}]")
        evict = f"ALTER DATABASE [{name}] SET SINGLE_USER WITH ROLLBACK IMMEDIATE"
        self._undo.callback(self.admin.run, evict, f"DROP DATABASE [{name}]")
        self.admin.run(f"ALTER AUTHORIZATION ON DATABASE::[{name}] TO {self._login}")
        return self.admin.but(name=name, user=self._login, password=CANARY)

    def connect(self, database):
        login = (database.name, database.user, database.password)
        return pytds.connect(database.host, *login, port=database.port, autocommit=True)

    def close(self):
        self._undo.close()
