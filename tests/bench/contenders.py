"""What is measured. Each contender's methods give a function from seconds to one run's figures."""

import contextlib
import functools
import json
import os
import shutil
import socket
from pathlib import Path

from harness import (
    BINARY,
    CACHE,
    Deployment,
    Process,
    Redis,
    free_port,
    merge,
    new_folder,
    node,
    program,
    run,
    unique,
    write_yaml,
)

HERE = Path(__file__).resolve().parent
PROGRAMS = BINARY.parent / "tests"
PEERS = CACHE / "peers"
KEY = 987654321  # stands for a random key, also where JSON wants a number
TOKEN = "token-of-the-benchmark"


def with_keys(value):
    return json.dumps(value, separators=(",", ":")).replace(str(KEY), "{key}")


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_memory_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def timed(command, processes=()):
    """`command` takes the seconds, and prints its figures as JSON on its last line."""

    def measure(seconds):
        before = sum(map(cpu_seconds, processes))
        figures = json.loads(run(command(seconds)).splitlines()[-1])
        assert figures["calls"] > 0 and figures["failed"] == 0, (figures, command(seconds))
        cpu_us = (sum(map(cpu_seconds, processes)) - before) * 1e6 / figures["calls"]
        return figures | {"rate": figures["calls"] / figures["seconds"], "cpu_us": cpu_us}

    return measure


@functools.cache
def install_peers():
    PEERS.mkdir(exist_ok=True)
    manifest = PEERS / "package.json"
    if not manifest.exists() or manifest.read_bytes() != (HERE / "package.json").read_bytes():
        shutil.copy(HERE / "package.json", manifest)
        path = f"{node().parent}:{os.environ['PATH']}"
        run(
            ["npm", "install", "--no-audit", "--no-fund"],
            cwd=PEERS,
            env=os.environ | {"PATH": path},
        )
    return PEERS / "node_modules"


def start_redis(stack):
    return stack.enter_context(Redis(password=None, aof=False))


def start_process(stack, command, is_ready, **options):
    process = Process(command, new_folder("peer") / "log", **options)
    stack.callback(process.kill)
    process.wait_for(lambda: is_ready(process), f"{command[0]} to start")
    return process


def listens(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


class QueueContender:
    """Has `broker`, `prefix` and `processes`."""

    def call(self, tool, args, in_flight, expected, encoding="json", **envelope):
        job = with_keys({"id": "{id}", "agent": "tester", "tool": tool, "args": args} | envelope)
        place = [self.broker.kind, self.broker.port, self.prefix, encoding, in_flight]
        measure = timed(
            lambda seconds: [PROGRAMS / "load", *place, seconds, job, expected], self.processes
        )

        def measure_and_tidy(seconds):
            figures = measure(seconds)
            if self.broker.kind == "redis":
                for name in ("audit", "replies"):
                    self.broker.client.xtrim(f"{self.prefix}.{name}", maxlen=0, approximate=False)
            return figures

        return measure_and_tidy


class Sluice(QueueContender):
    """On default settings. TLS to the database is off, as it is for every peer."""

    def __init__(self, stack, broker, databases, workers=1, config=None, **policy):
        config = merge({"queue": {"partitions": None}}, config or {})
        self.deployment = Deployment(databases, broker=broker, config=config, **policy)
        self.broker, self.prefix, self.stack = broker, self.deployment.prefix, stack
        self.processes = [self.deployment.start_worker() for _ in range(workers)]
        for worker in self.processes:
            stack.callback(worker.stop)

    def mcp(self):
        port = free_port()
        server = self.deployment.spawn(
            *("mcp", "--agent", "tester", "--listen", f"127.0.0.1:{port}"),
            env={"SLUICE_MCP_TOKEN": "env:TOKEN", "TOKEN": TOKEN},
        )
        self.stack.callback(server.kill)
        server.wait_for(lambda: listens(port), "sluice mcp")
        return McpContender(port, [server, *self.processes])


def entry(db, **settings):
    return db.entry(tls=None if db.engine == "sqlite" else "disable", **settings)


class PlainWorker(QueueContender):
    def __init__(self, stack, broker, db):
        self.broker, self.prefix = broker, unique("plain")
        if broker.kind == "kafka":
            for name in ("jobs", "replies", "audit"):
                broker.create_topic(f"{self.prefix}.{name}", 12)
        command = [node(), HERE / "plain_worker.cjs", broker.kind, broker.port, self.prefix, db.url]
        env = os.environ | {"NODE_PATH": str(install_peers())}
        self.processes = [start_process(stack, command, lambda p: "ready" in p.log, env=env)]


class McpContender:
    def __init__(self, port, processes):
        self.port, self.processes = port, processes

    def call(self, tool, args, in_flight, expected):
        params = {"name": tool, "arguments": args}
        body = with_keys({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        headers = (
            "Content-Type: application/json",
            "Accept: application/json, text/event-stream",
            "MCP-Protocol-Version: 2025-06-18",
            f"Authorization: Bearer {TOKEN}",
        )
        wrk = [program("wrk"), "-t1", f"-c{in_flight}", "--timeout=30s", f"-s{HERE}/wrk.lua"]
        wrk += [f"-H{header}" for header in headers]
        target = [f"http://127.0.0.1:{self.port}/mcp", "--", body, expected]
        return timed(
            lambda seconds: [*wrk, f"-d{max(1, round(seconds))}s", *target], self.processes
        )


def _toolbox_source(db):
    if db.engine == "sqlite":
        return {"kind": "sqlite", "database": db.path}
    if db.engine == "mongodb":
        return {"kind": "mongodb", "uri": db.url + "?maxPoolSize=8"}
    login = {"host": db.host, "port": db.port, "database": db.name, "user": db.user}
    options = {"sslmode": "disable", "pool_max_conns": "8"} if db.engine == "postgres" else {}
    return {"kind": db.engine, **login, "password": db.password, "queryParams": options}


def _toolbox_tools(db):
    key = [{"name": "key", "type": "integer", "description": "A key."}]
    if db.engine != "mongodb":
        statement = f"SELECT * FROM orders WHERE id = {db.placeholder(1)}"
        return {
            "execute_sql": {"kind": f"{db.engine}-execute-sql"},
            "one": {"kind": f"{db.engine}-sql", "statement": statement, "parameters": key},
        }
    find = {
        "kind": "mongodb-find",
        "database": db.name,
        "collection": "orders",
        "filterParams": key,
    }
    return {
        "one": find | {"filterPayload": '{"_id": {{json .key}}}', "limit": 1},
        "many": find | {"filterPayload": '{"_id": {"$gte": {{json .key}}}}', "limit": 1000},
    }


def toolbox(stack, db):
    """Google's MCP Toolbox, with the tools `one` and `execute_sql` or `many`."""
    port, config = free_port(), new_folder("toolbox") / "tools.yaml"
    shared = {"source": "db", "description": "Reads orders."}
    tools = {name: tool | shared for name, tool in _toolbox_tools(db).items()}
    write_yaml(config, {"sources": {"db": _toolbox_source(db)}, "tools": tools})
    binary = next(install_peers().glob("@toolbox-sdk/server-*/bin/toolbox"))
    options = [
        "--disable-version-check",
        "--log-level=ERROR",
        f"--config={config}",
        f"--port={port}",
    ]
    return McpContender(port, [start_process(stack, [binary, *options], lambda _: listens(port))])


def dbhub(stack, db):
    port, config = free_port(), new_folder("dbhub") / "dbhub.toml"
    config.write_text(
        f'[[sources]]\nid = "db"\ndsn = "{db.url}?sslmode=disable"\n'
        '[[tools]]\nname = "execute_sql"\nsource = "db"\nreadonly = true\nmax_rows = 1000\n'
    )
    script = install_peers() / "@bytebase/dbhub/dist/index.js"
    options = ["--transport=http", "--host=127.0.0.1", f"--port={port}", f"--config={config}"]
    return McpContender(
        port, [start_process(stack, [node(), script, *options], lambda _: listens(port))]
    )


def pgbench(db, query, mode):
    script = new_folder("pgbench") / "script.sql"
    script.write_text(f"\\set key random(1, 100000)\n{query.replace(str(KEY), ':key')}\n")

    def measure(seconds):
        options = ["-n", "-c8", "-j2", f"-M{mode}", f"-T{max(1, round(seconds))}", f"-f{script}"]
        printed = run([program("pgbench"), *options, db.url + "?sslmode=disable"])
        return {"rate": float(printed.partition("tps = ")[2].split()[0])}

    return measure


def bare_driver(db, rows):
    return timed(lambda seconds: [PROGRAMS / "bare", db.url, rows, seconds])
