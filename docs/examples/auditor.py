"""An auditor's consumer on Redis: checks the audit chains, and prints each refused call.

    pip install redis
    REDIS_URL=redis://127.0.0.1:6379 python auditor.py [--follow]

Set AUDIT_KEY if the workers have an `audit.key`.
"""

import hashlib
import hmac
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

from redis import Redis

TOPIC = os.environ.get("SLUICE_QUEUE_PREFIX", "sluice") + ".audit"
KEY = os.environ.get("AUDIT_KEY", "").encode()


def read(redis: Redis, follow: bool) -> Iterator[bytes]:
    last = b"0"
    while True:
        streams: Any = redis.xread({TOPIC: last}, count=1000, block=1000 if follow else None)
        if not streams and not follow:
            return
        for _, entries in streams:
            for entry_id, fields in entries:
                last = entry_id
                yield fields[b"record"]


def digest(raw: bytes) -> str:
    """The hash covers the record's own bytes, up to its last member."""
    covered = raw.rpartition(b',"hash":')[0]
    return (hmac.new(KEY, covered, "sha256") if KEY else hashlib.sha256(covered)).hexdigest()


def main() -> None:
    latest: dict[str, Any] = {}  # each worker has a chain of its own
    for raw in read(Redis.from_url(os.environ["REDIS_URL"]), "--follow" in sys.argv):
        record = json.loads(raw)
        where = f"record {record['seq']} of {record['worker']}"
        if digest(raw) != record["hash"]:
            sys.exit(f"{where} was changed")
        before = latest.get(record["worker"])
        if before and record["seq"] <= before["seq"]:
            continue  # sent again after a fault of the broker
        if before and record["prev"] != before["hash"]:
            sys.exit(f"{where} does not follow record {before['seq']}")
        latest[record["worker"]] = record

        if record["event"] == "call" and record["outcome"] != "ok":
            shown = ("time", "agent", "user", "tool", "outcome", "statement")
            print(json.dumps({name: record.get(name) for name in shown}), flush=True)


if __name__ == "__main__":
    main()
