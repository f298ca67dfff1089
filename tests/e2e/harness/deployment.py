"""One configuration of sluice under a queue prefix of its own, with its workers."""

import collections
import contextlib
import json
import threading
import time
import uuid
from pathlib import Path

import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from . import messages, sqlserver
from .command import cli, environment
from .databases import Database, workspace
from .process import CANARY, Process, free_port, new_folder, unique, wait_until
from .programs import BINARY, SANITIZED
from .registry import shared

AGENT = "tester"
MEMORY_MB = 256
SCHEMA_CHECKS = 200  # for each deployment and kind of message: validation is slow


def merge(base, changes):
    """`base` with `changes` laid over it, map by map. None removes a key."""
    merged = dict(base)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = merge(merged[key], value)
        else:
            merged[key] = value
    return merged


def write_yaml(path, document):
    """Replace the file in one step. A string is written as it is."""
    if not isinstance(document, str):
        plain = json.loads(json.dumps(document, default=str))  # no anchors, and paths as text
        document = yaml.safe_dump(plain, sort_keys=False, allow_unicode=True)
    draft = path.with_suffix(".draft")
    draft.write_bytes(document.encode())
    draft.replace(path)


class Worker(Process):
    """A `sluice worker` process."""

    def __init__(self, command, log_path, port, **options):
        super().__init__(command, log_path, **options)
        self.port = port

    def get(self, path):
        return requests.get(f"http://127.0.0.1:{self.port}{path}", timeout=60)

    def serves(self, path):
        with contextlib.suppress(requests.ConnectionError):
            return self.get(path).ok
        return False

    @property
    def ready(self):
        return self.serves("/readyz")

    def wait_ready(self):
        self.wait_for(lambda: self.ready, "/readyz")

    def metric(self, name, **labels):
        """The sum of the samples of this name that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    @property
    def log_records(self):
        return [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]

    @property
    def peak_memory_mb(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def check_memory(self):
        """Fail if it ever passed its bound. A sanitizer's own memory says nothing of that."""
        assert SANITIZED or self.peak_memory_mb < MEMORY_MB, f"{self.peak_memory_mb:.0f} MB"


class Deployment:
    """Writes sluice.yaml and policy.yaml, and talks to its workers as an orchestrator does."""

    def __init__(self, databases=None, *, broker="redis", config=None, env=None, **policy):
        """`policy` holds the policy's other top-level keys, such as `agents` and `templates`."""
        self.broker = shared(broker) if isinstance(broker, str) else broker
        self.folder = new_folder("sluice")
        self.config_path = self.folder / "sluice.yaml"
        self.policy_path = self.folder / "policy.yaml"
        self.env = env or {}
        self.secrets = [CANARY]
        self.check_schemas = True  # a test that forges records turns this off
        self.workers = []
        self.processes = []
        self.config = {
            "queue": self.broker.queue_settings() | {"prefix": unique("t")},
            "worker": {"workspace": workspace()},
            "network": {"allow": ["127.0.0.0/8", "::1/128", *sqlserver.networks()]},
            "policy": self.policy_path.name,
        }
        self.configure(config or {})
        self.prefix = self.config["queue"].get("prefix", "sluice")
        self.write_policy(databases, **policy)
        self._lock = threading.RLock()
        self._readers = {}
        self._read = collections.defaultdict(list)
        self._unclaimed = collections.defaultdict(collections.deque)
        self._reply_topics = {}

    def configure(self, changes):
        """Lay `changes` over sluice.yaml, for the workers and commands that start afterwards."""
        self.config = merge(self.config, changes)
        write_yaml(self.config_path, self.config)

    def write_policy(self, databases=None, **rest):
        """Replace policy.yaml. Without `agents`, AGENT gets every database, writes included."""
        entries = {
            key: value.entry() if isinstance(value, Database) else value
            for key, value in (databases or {}).items()
        }
        grants = {key: {"allow_write": True} for key in entries}
        self.policy = {"databases": entries, "agents": {AGENT: {"databases": grants}}, **rest}
        write_yaml(self.policy_path, self.policy)

    def start_worker(self, env=None, wait=True, binary=BINARY):
        port = free_port()
        worker = Worker(
            [binary, "worker", "-c", self.config_path],
            self.folder / unique("worker.log."),
            port,
            env=environment({"SLUICE_WORKER_LISTEN": f"127.0.0.1:{port}"} | self.env | (env or {})),
        )
        self.workers.append(worker)
        if wait:
            worker.wait_ready()
        return worker

    @property
    def worker(self):
        return self.workers[-1]

    def cli(self, *arguments, env=None, **options):
        """Run a command on this configuration to its end: see command.cli."""
        options |= {"env": self.env | (env or {}), "secrets": self.secrets}
        return cli(*arguments, "-c", self.config_path, **options)

    def spawn(self, *arguments, env=None, **options):
        """Start a command that keeps running, such as `admin`. `options` are Popen's."""
        command = [BINARY, *arguments, "-c", self.config_path]
        options["env"] = environment(self.env | (env or {}))
        self.processes.append(Process(command, self.folder / unique("command.log."), **options))
        return self.processes[-1]

    def topic(self, name):
        return f"{self.prefix}.{name}"

    def job(self, tool, args=None, **envelope):
        """A job with a fresh id. An envelope field of None is left out."""
        job = {"id": str(uuid.uuid4()), "agent": AGENT, "tool": tool, "args": args, **envelope}
        return {key: value for key, value in job.items() if value is not None}

    def send_raw(self, *bodies, **options):
        self.broker.produce(self.topic("jobs"), bodies, **options)

    def send_jobs(self, jobs, encoding="json"):
        """Enqueue jobs in one batch, and return their ids."""
        jobs = list(jobs)
        self._reply_topics |= {job["id"]: job["reply_to"] for job in jobs if "reply_to" in job}
        self.send_raw(*(messages.encode(job, encoding) for job in jobs))
        return [job.get("id") for job in jobs]

    def send(self, tool, args=None, encoding="json", **envelope):
        return self.send_jobs([self.job(tool, args, **envelope)], encoding)[0]

    def _fetch(self, topic, seconds=None):
        """Read on in a topic: to its end, or for up to `seconds` until something comes."""
        with self._lock:
            if topic not in self._readers:
                self._readers[topic] = self.broker.reader(topic)
            reader = self._readers[topic]
            fresh = reader.catch_up() if seconds is None else reader.poll(seconds)
            self._read[topic] += fresh
            if topic.startswith(self.topic("replies")):
                for reply in (messages.decode_reply(message.body) for message in fresh):
                    self._unclaimed[topic, reply.get("id")].append(reply)
            return self._read[topic]

    def wait(self, job_id, timeout=60):
        """The next reply to this job that no earlier wait() has returned."""
        topic = self._reply_topics.get(job_id, self.topic("replies"))
        deadline = time.monotonic() + timeout
        while True:
            with self._lock:
                if self._unclaimed[topic, job_id]:
                    return self._unclaimed[topic, job_id].popleft()
                crashed = any(w.popen.poll() and not w.killed for w in self.workers)
                if time.monotonic() > deadline or (crashed and not self._any_worker_runs()):
                    raise AssertionError(f"no reply to {job_id}\n{self.log[-6000:]}")
                self._fetch(topic, 0.1)

    def _any_worker_runs(self):
        return any(worker.running for worker in self.workers)

    def call(self, tool, args=None, timeout=60, **envelope):
        return self.wait(self.send(tool, args, **envelope), timeout)

    def result(self, tool, args=None, **envelope):
        """The `result` of a call that must succeed."""
        reply = self.call(tool, args, **envelope)
        assert reply["ok"], reply
        return reply["result"]

    def error(self, tool, args=None, **envelope):
        """The `error` of a call that must fail."""
        reply = self.call(tool, args, **envelope)
        assert not reply["ok"], reply
        return reply["error"]

    def rows(self, query, *params, database=None, **envelope):
        args = {"query": query, "params": list(params) or None, "database": database}
        return self.result("sql_query", merge({}, args), **envelope)["rows"]

    def read(self, name):
        """Every Message that the topic PREFIX.NAME has held so far."""
        return list(self._fetch(self.topic(name)))

    def replies(self):
        return [messages.decode_reply(message.body) for message in self.read("replies")]

    def dead(self):
        return self.read("dead")

    def audit(self, **fields):
        """The audit records so far that have these values."""
        records = (messages.loads(message.body) for message in self.read("audit"))
        return [record for record in records if fields.items() <= record.items()]

    def audit_of(self, job_id):
        records = wait_until(lambda: self.audit(event="call", job_id=job_id), "an audit record")
        return records[-1]

    @property
    def log(self):
        return "".join(process.log for process in self.workers + self.processes)

    def close(self):
        """Stop everything, and fail if anything crashed, leaked or broke its schema."""
        with contextlib.ExitStack() as steps:
            steps.callback(self._release)
            steps.callback(self._check_topics)
            for process in self.workers + self.processes:
                steps.callback(self._finish, process)

    def _finish(self, process):
        is_worker = isinstance(process, Worker)
        metrics = ""
        if is_worker and process.running:
            process.thaw()
            with contextlib.suppress(requests.ConnectionError):
                metrics = process.get("/metrics").text
        # A test that has seen the process end has judged its exit status, short of a crash.
        judged = process.popen.returncode is not None
        status = process.stop()
        messages.check_no_sanitizer_report("the log", process.log)
        messages.check_no_secret("the log or the metrics", process.log + metrics, self.secrets)
        clean = status == 0 or process.killed or (judged and status > 0)
        clean = clean or (not is_worker and status in (1, 2, -2, -15, 130, 143))
        assert clean, f"{process.command} exited {status}:\n{process.log[-6000:]}"

    def _check_topics(self):
        if self.broker.process.running:
            self.broker.thaw()
            for name in ("replies", "audit", "dead", "control"):
                # A test may have made a topic unreadable on purpose.
                with contextlib.suppress(*self.broker.errors):
                    self.read(name)
        for topic, read in self._read.items():
            for message in read:
                whole = b" ".join([message.body, *filter(None, message.fields.values())])
                messages.check_no_secret(topic, whole, self.secrets)
        for name, schema in (("replies", "reply"), ("audit", "audit")):
            for message in self._read[self.topic(name)][:SCHEMA_CHECKS]:
                if self.check_schemas and messages.is_json(message.body):
                    messages.check_schema(schema, json.loads(message.body))

    def _release(self):
        for reader in self._readers.values():
            reader.close()
        if self.broker.process.running:
            with contextlib.suppress(*self.broker.errors):
                self.broker.forget(self.prefix)
