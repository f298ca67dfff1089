"""The servers that a session's tests share. Each starts when a test first asks for it."""

import threading

import pytest

from . import sqlserver
from .brokers import Kafka, Redis
from .databases import MariaDB, MongoDB, MySQL, PgBouncer, Postgres, SqliteDatabase
from .vault import Vault

SERVERS = {
    "redis": Redis,
    "kafka": Kafka,
    "vault": Vault,
    "postgres": Postgres,
    "postgres18": lambda **options: Postgres(version=18, **options),
    "pgbouncer": lambda **options: PgBouncer(shared("postgres"), **options),
    "mariadb": MariaDB,
    "mysql": MySQL,
    "sqlserver": sqlserver.SqlServer,
    "mongodb": MongoDB,
    "mongodb-rs": lambda **options: MongoDB(replica_set=True, **options),
}
OTHER_VERSIONS = {"postgres18", "mysql"}

_running = {}
_starting = {}


def shared(kind):
    """The session's server of this kind. A test that disturbs a server takes a private one."""
    with _starting.setdefault(kind, threading.Lock()):
        if kind not in _running:
            _running[kind] = SERVERS[kind]().start()
    return _running[kind]


def close_shared():
    while _running:
        _running.popitem()[1].close()


def database(kind, *scripts):
    """A new database on the shared server of this kind, or for "sqlite" a new file."""
    created = SqliteDatabase() if kind == "sqlite" else shared(kind).database()
    if scripts:
        created.run(*scripts)
    return created


def kinds(*names):
    """Parameters for a test or fixture, with the second version of an engine marked `full`."""
    return [
        pytest.param(name, marks=[pytest.mark.full] if name in OTHER_VERSIONS else [])
        for name in names
    ]


BROKERS = kinds("redis", "kafka")
SQL_KINDS = kinds("postgres", "postgres18", "mariadb", "mysql", "sqlite")
SQL_KINDS += kinds("sqlserver") if sqlserver.URL else []
ALL_KINDS = SQL_KINDS + kinds("mongodb", "mongodb-rs")
