"""Database servers, and the one interface to a database on any of them."""

import contextlib
import dataclasses
import functools
import signal
import sqlite3

import psycopg
import pymongo
import pymysql

from .process import CANARY, SERVER_ZONE, new_folder, unique, wait_until
from .programs import program
from .server import Server
from .tls import authority


@functools.cache
def workspace():
    """The default `worker.workspace`, which holds the SQLite files."""
    return new_folder("workspace")


@dataclasses.dataclass
class Database:
    """One database, seen through one login. `app` owns it and is no superuser."""

    server: "DatabaseServer"
    name: str
    port: int
    user: str = "app"
    password: str = CANARY
    host: str = "127.0.0.1"

    @property
    def engine(self):
        return self.server.engine

    @property
    def url(self):
        login = f"{self.user}:{self.password}"
        return f"{self.engine}://{login}@{self.host}:{self.port}/{self.name}"

    @property
    def admin(self):
        """The same database as its server's superuser."""
        return self.but(user="admin", password=CANARY)

    def but(self, **changes):
        """The same database with another user, password, host or port (a proxy's, say)."""
        return dataclasses.replace(self, **changes)

    def entry(self, **settings):
        """Its entry in a policy, open to ad-hoc reads. A setting of None is left out."""
        entry = {"engine": self.engine, "ai_queries": True, "adhoc_sql": True}
        entry |= self._location() | settings
        return {key: value for key, value in entry.items() if value is not None}

    def _location(self):
        login = new_folder("login") / "url"
        login.write_text(self.url)
        return {"login": f"file:{login}"}

    def placeholder(self, number):
        return f"${number}" if self.engine == "postgres" else "?"

    def connect(self):
        """A new connection of the stock client, in autocommit mode."""
        return self.server.connect(self)

    def run(self, *scripts):
        """Run SQL; a script may hold several statements."""
        with contextlib.closing(self.connect()) as connection:
            cursor = connection.cursor()
            for script in scripts:
                cursor.execute(script)
                while cursor.nextset():
                    pass

    def query(self, statement, *params):
        """Rows as tuples. Placeholders are the stock client's: %s, or ? on SQLite."""
        with contextlib.closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(statement, *([params] if params else []))
            return list(cursor.fetchall()) if cursor.description else []

    def value(self, statement, *params):
        return self.query(statement, *params)[0][0]


class SqliteDatabase(Database):
    engine = "sqlite"

    def __init__(self, name=None):
        super().__init__(None, name or unique("db"), 0)
        self.path = workspace() / f"{self.name}.db"
        self.run("PRAGMA user_version = 0")

    @property
    def url(self):
        return f"sqlite://{self.path}"

    @property
    def admin(self):
        return self

    def _location(self):
        return {"file": self.path.name}

    def connect(self):
        connection = sqlite3.connect(self.path, timeout=30, isolation_level=None)
        connection.execute("PRAGMA synchronous = OFF")
        return connection

    def run(self, *scripts):
        with contextlib.closing(self.connect()) as connection:
            for script in scripts:
                connection.executescript(script)


class MongoDatabase(Database):
    @property
    def url(self):
        return super().url + ("?authSource=admin" if self.user == "admin" else "")

    @functools.cached_property
    def mongo(self):
        """The pymongo database, which serves in place of run() and query()."""
        return self.connect()[self.name]


class DatabaseServer(Server):
    """Offers TLS and plaintext on one port; with tls=False, plaintext alone."""

    engine: str
    database_type = Database
    system_database: str

    def __init__(self, tls=True, **options):
        super().__init__(**options)
        self.tls = tls

    @functools.cached_property
    def admin(self):
        return self.database_type(self, self.system_database, self.port, "admin")

    def probe(self):
        self.admin.query("SELECT 1")

    def database(self, name=None):
        """Create an empty database."""
        name = name or unique("db")
        self.create(name)
        return self.database_type(self, name, self.port)


class Postgres(DatabaseServer):
    engine = "postgres"
    system_database = "postgres"
    unprivileged = True
    stop_signal = signal.SIGINT

    def __init__(self, version=None, **options):
        """`version` is a major version; the default is the system's."""
        self.executable = program("postgres", version and rf"SQL\) {version}\.")
        super().__init__(**options)

    def prepare(self):
        initdb = [str(self.executable.resolve().with_name("initdb")), "--pgdata={}", "--no-sync"]
        settings = ["--username=admin", "--encoding=UTF8", "--locale=C.UTF-8"]
        self.copy_initial_data(self.executable, initdb + settings)
        (self.folder / "data/pg_hba.conf").write_text(
            "host all admin all trust\nhost all all all scram-sha-256\n"
        )

    def provision(self):
        self.admin.run(
            f"ALTER ROLE admin PASSWORD '{CANARY}'; CREATE ROLE app LOGIN PASSWORD '{CANARY}'"
        )
        (self.folder / "data/pg_hba.conf").write_text("host all all all scram-sha-256\n")
        self.admin.run("SELECT pg_reload_conf()")

    def command(self):
        settings = {
            "listen_addresses": self.host,
            "port": self.port,
            "unix_socket_directories": "",
            "timezone": SERVER_ZONE,
            "fsync": "off",
            "full_page_writes": "off",
            "max_connections": 300,
            "shared_memory_type": "mmap",
            "dynamic_shared_memory_type": "mmap",
            "ssl": "on" if self.tls else "off",
            "ssl_cert_file": self.identity.cert,
            "ssl_key_file": self.identity.key,
            "ssl_ca_file": authority().cert,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        return [self.executable, "-D", self.folder / "data", *options]

    def create(self, name):
        self.admin.run(f'CREATE DATABASE "{name}" OWNER app')

    def connect(self, database):
        return psycopg.connect(database.url, autocommit=True, sslmode="disable", connect_timeout=30)


class PgBouncer(DatabaseServer):
    """In transaction mode, in front of `backend`."""

    engine = "postgres"
    system_database = "postgres"
    unprivileged = True
    connect = Postgres.connect

    def __init__(self, backend, pool_size=4, **options):
        self.executable = program("pgbouncer")
        super().__init__(**options)
        self.backend = backend
        self.pool_size = pool_size

    def prepare(self):
        (self.folder / "users").write_text(f'"app" "{CANARY}"\n"admin" "{CANARY}"\n')
        (self.folder / "pgbouncer.ini").write_text(f"""[databases]
* = host={self.backend.host} port={self.backend.port}
[pgbouncer]
listen_addr = {self.host}
listen_port = {self.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
admin_users = admin
pool_mode = transaction
default_pool_size = {self.pool_size}
max_client_conn = 300
client_tls_sslmode = {"allow" if self.tls else "disable"}
client_tls_cert_file = {self.identity.cert}
client_tls_key_file = {self.identity.key}
""")

    def command(self):
        return [self.executable, "pgbouncer.ini"]

    def create(self, name):
        self.backend.create(name)


class MySQLFamily(DatabaseServer):
    engine = "mysql"
    system_database = "mysql"
    common = ("--user=root", "--innodb-buffer-pool-size=64M", "--innodb-flush-method=nosync")
    plaintext_only: str
    own_options: tuple

    def prepare(self):
        self.copy_initial_data(self.executable, self.initialize())
        (self.folder / "logins.sql").write_text(
            f"CREATE USER IF NOT EXISTS admin IDENTIFIED BY '{CANARY}';\n"
            f"CREATE USER IF NOT EXISTS app IDENTIFIED BY '{CANARY}';\n"
            "GRANT ALL ON *.* TO admin WITH GRANT OPTION;\n"
        )

    def command(self):
        tls = [
            f"--ssl-cert={self.identity.cert}",
            f"--ssl-key={self.identity.key}",
            f"--ssl-ca={authority().cert}",
        ]
        return [
            self.executable,
            "--no-defaults",
            *self.common,
            *self.own_options,
            *(tls if self.tls else [self.plaintext_only]),
            f"--datadir={self.folder}/data",
            f"--tmpdir={self.folder}",
            f"--socket={self.folder}/socket",
            f"--init-file={self.folder}/logins.sql",
            f"--bind-address={self.host}",
            f"--port={self.port}",
            "--skip-name-resolve",
            "--skip-log-bin",
            "--character-set-server=utf8mb4",
            "--max-connections=300",
            "--max-allowed-packet=1G",
            "--innodb-flush-log-at-trx-commit=2",
            "--innodb-doublewrite=OFF",
        ]

    def create(self, name):
        self.admin.run(f"CREATE DATABASE `{name}`; GRANT ALL ON `{name}`.* TO app")

    def connect(self, database):
        return pymysql.connect(
            host=database.host,
            port=database.port,
            user=database.user,
            password=database.password,
            database=database.name,
            autocommit=True,
            ssl_disabled=True,
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
        )


class MariaDB(MySQLFamily):
    plaintext_only = "--skip-ssl"
    own_options = ("--innodb-log-file-size=16M", "--debug-no-sync")

    def __init__(self, **options):
        self.executable = program("mariadbd")
        super().__init__(**options)

    def initialize(self):
        installer = [str(program("mariadb-install-db")), "--no-defaults", "--datadir={}"]
        return [*installer, "--skip-test-db", "--skip-name-resolve", *self.own_options]


class MySQL(MySQLFamily):
    plaintext_only = "--tls-version="
    own_options = ("--innodb-redo-log-capacity=16M", "--mysqlx=OFF")

    def __init__(self, **options):
        self.executable = program("mysqld", r"Ver 9\.")
        super().__init__(**options)

    def initialize(self):
        server = [str(self.executable), "--no-defaults", "--initialize-insecure", "--datadir={}"]
        return [*server, *self.common, self.own_options[0]]


class MongoDB(DatabaseServer):
    """Fail points are switched on."""

    engine = "mongodb"
    system_database = "admin"
    database_type = MongoDatabase

    def __init__(self, replica_set=False, **options):
        self.executable = program("mongod")
        super().__init__(**options)
        self.replica_set = replica_set

    def prepare(self):
        (self.folder / "data").mkdir()
        (self.folder / "members.key").touch(0o600)
        (self.folder / "members.key").write_text("sharedbymembers")

    def command(self):
        tls = [
            "--tlsMode=allowTLS",
            f"--tlsCertificateKeyFile={self.identity.key_and_cert}",
            f"--tlsCAFile={authority().cert}",
            "--tlsAllowConnectionsWithoutCertificates",
        ]
        return [
            self.executable,
            *("--auth", "--quiet", "--nounixsocket", "--dbpath=data"),
            *(f"--bind_ip={self.host}", f"--port={self.port}"),
            "--wiredTigerCacheSizeGB=0.25",
            "--setParameter=enableTestCommands=1",
            "--setParameter=diagnosticDataCollectionEnabled=false",
            "--setParameter=shutdownTimeoutMillisForSignaledShutdown=0",
            *(tls if self.tls else []),
            *(["--replSet=rs0", "--keyFile=members.key"] if self.replica_set else []),
        ]

    def _anonymous(self):
        return pymongo.MongoClient(
            self.host, self.port, directConnection=True, serverSelectionTimeoutMS=200
        )

    def probe(self):
        with self._anonymous() as client:
            hello = client.admin.command("hello")
        assert hello["isWritablePrimary"] or "setName" not in hello

    def provision(self):
        with self._anonymous() as client:
            if self.replica_set:
                members = [{"_id": 0, "host": f"{self.host}:{self.port}"}]
                client.admin.command("replSetInitiate", {"_id": "rs0", "members": members})
                wait_until(lambda: client.admin.command("hello")["isWritablePrimary"], "a primary")
            client.admin.command("createUser", "admin", pwd=CANARY, roles=["root"])

    def create(self, name):
        self.admin.mongo.client[name].command("createUser", "app", pwd=CANARY, roles=["dbOwner"])

    def connect(self, database):
        return pymongo.MongoClient(database.url, directConnection=True, tz_aware=True)
