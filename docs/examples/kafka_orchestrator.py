"""An asynchronous orchestrator on Kafka: lists an agent's tools, then runs queries at once.

pip install confluent-kafka
KAFKA_SERVERS=127.0.0.1:9092 python kafka_orchestrator.py reporter "SELECT 1" "SELECT 2"
"""

import asyncio
import json
import os
import sys
import uuid
from datetime import datetime, timedelta, timezone
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition

PREFIX = os.environ.get("SLUICE_QUEUE_PREFIX", "sluice")
REPLIES = f"{PREFIX}.replies"
WAIT = timedelta(seconds=65)


class Sluice:
    def __init__(self, servers: str) -> None:
        self.producer = Producer({"bootstrap.servers": servers, "linger.ms": 0})
        self.consumer = Consumer(
            {"bootstrap.servers": servers, "group.id": "unused", "enable.auto.commit": False}
        )
        # Take each partition's end before sending anything, so that no reply can be missed.
        ends = []
        for number in self.consumer.list_topics(REPLIES, 30).topics[REPLIES].partitions:
            _, end = self.consumer.get_watermark_offsets(TopicPartition(REPLIES, number), 30)
            ends.append(TopicPartition(REPLIES, number, end))
        self.consumer.assign(ends)
        self.waiting: dict[bytes | None, asyncio.Future[Any]] = {}
        self.closing = False
        self.reader = asyncio.create_task(self.read_replies())

    async def read_replies(self) -> None:
        while not self.closing:
            self.producer.poll(0)
            record = await asyncio.to_thread(self.consumer.poll, 0.1)
            if record is None or record.error():
                continue
            # The topic holds others' replies too, and a job may be answered twice.
            future = self.waiting.get(record.key())
            if future and not future.done():
                future.set_result(json.loads(record.value() or b""))
        self.consumer.close()

    async def call(self, agent: str, tool: str, args: dict[str, Any]) -> Any:
        # The id is a write's idempotency key. To retry a write, send the same id again.
        job_id = str(uuid.uuid4())
        deadline = (datetime.now(timezone.utc) + WAIT).isoformat()
        job = {"id": job_id, "agent": agent, "tool": tool, "args": args, "deadline": deadline}
        key = job_id.encode()
        self.waiting[key] = asyncio.get_running_loop().create_future()
        try:
            self.producer.produce(f"{PREFIX}.jobs", json.dumps(job).encode(), key)
            return await asyncio.wait_for(self.waiting[key], WAIT.total_seconds())
        finally:
            del self.waiting[key]

    async def close(self) -> None:
        self.closing = True
        await self.reader


async def main(agent: str, queries: list[str]) -> None:
    sluice = Sluice(os.environ["KAFKA_SERVERS"])
    try:
        # Give the model these definitions and this prompt, and pass its tool calls to call().
        listed = await sluice.call(agent, "list_tools", {"format": "openai"})
        if not listed["ok"]:
            sys.exit(listed["error"]["message"])
        print(json.dumps([tool["function"]["name"] for tool in listed["result"]["tools"]]))

        calls = [sluice.call(agent, "sql_query", {"query": query}) for query in queries]
        for reply in await asyncio.gather(*calls):
            print(json.dumps(reply["result"] if reply["ok"] else reply["error"]))
    finally:
        await sluice.close()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
