"""The programs under docs/examples."""

import json
import subprocess
import sys

import pytest

from harness import AGENT, BROKERS, ROOT, database, environment


def example(s, name, *arguments, **env):
    address = s.broker.url
    env |= {"REDIS_URL": address, "KAFKA_SERVERS": address.removeprefix("kafka://")}
    return subprocess.run(
        [sys.executable, ROOT / f"docs/examples/{name}.py", *arguments],
        env=environment(env | {"SLUICE_QUEUE_PREFIX": s.prefix}),
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("broker", BROKERS)
def test_an_orchestrator_lists_tools_and_gets_each_answer(sluice, broker):
    s = sluice({"db": database("sqlite")}, broker=broker)
    done = example(s, f"{broker}_orchestrator", AGENT, "SELECT 1", "DROP TABLE t", "SELECT 3")
    assert done.returncode == 0, done.stderr
    names, first, refused, third = map(json.loads, done.stdout.splitlines())
    assert "sql_query" in names
    assert (first["rows"], refused["code"], third["rows"]) == ([[1]], "statement_denied", [[3]])


@pytest.mark.parametrize("key", ["", "an audit key of thirty-two bytes"])
def test_the_auditor_shows_refusals_and_finds_a_removed_or_changed_record(sluice, key):
    config = {"audit": {"key": "env:AUDIT_KEY"}} if key else {}
    s = sluice({"db": database("sqlite")}, config=config, env={"AUDIT_KEY": key})
    for query in ("SELECT 1", "DROP TABLE t", "SELECT 3"):
        s.call("sql_query", {"query": query})
    done = example(s, "auditor", AUDIT_KEY=key)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["statement"] == "DROP TABLE t"

    redis, topic = s.broker.client, s.topic("audit")
    [(entry, fields)] = [e for e in redis.xrange(topic) if b"DROP" in e[1][b"record"]]
    redis.xdel(topic, entry)
    assert "does not follow" in example(s, "auditor", AUDIT_KEY=key).stderr
    redis.xtrim(topic, 0, approximate=False)
    redis.xadd(topic, {"record": fields[b"record"].replace(b"DROP", b"SHOW")})
    assert "was changed" in example(s, "auditor", AUDIT_KEY=key).stderr
