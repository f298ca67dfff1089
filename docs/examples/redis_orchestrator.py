"""An asynchronous orchestrator on Redis: lists an agent's tools, then runs queries at once.

pip install redis
REDIS_URL=redis://127.0.0.1:6379 python redis_orchestrator.py reporter "SELECT 1" "SELECT 2"
"""

import asyncio
import json
import os
import sys
import uuid
from datetime import datetime, timedelta, timezone
from typing import Any

from redis.asyncio import Redis

PREFIX = os.environ.get("SLUICE_QUEUE_PREFIX", "sluice")
WAIT = timedelta(seconds=65)


class Sluice:
    def __init__(self, redis: Redis) -> None:
        self.redis = redis
        # A stream of our own holds only our replies, and expires after the last one.
        self.reply_to = f"{PREFIX}.replies.{uuid.uuid4()}"
        self.waiting: dict[str, asyncio.Future[Any]] = {}
        self.reader = asyncio.create_task(self.read_replies())

    async def read_replies(self) -> None:
        last = "0"
        while True:
            streams: Any = await self.redis.xread({self.reply_to: last}, block=1000)
            for _, entries in streams:
                for entry_id, fields in entries:
                    last = entry_id
                    # A job may be answered twice: the first reply wins.
                    future = self.waiting.get(fields["id"])
                    if future and not future.done():
                        future.set_result(json.loads(fields["reply"]))

    async def call(self, agent: str, tool: str, args: dict[str, Any]) -> Any:
        # The id is a write's idempotency key. To retry a write, send the same id again.
        job_id = str(uuid.uuid4())
        job = {
            "id": job_id,
            "agent": agent,
            "tool": tool,
            "args": args,
            "reply_to": self.reply_to,
            "deadline": (datetime.now(timezone.utc) + WAIT).isoformat(),
        }
        self.waiting[job_id] = asyncio.get_running_loop().create_future()
        try:
            await self.redis.xadd(f"{PREFIX}.jobs", {"job": json.dumps(job)})
            return await asyncio.wait_for(self.waiting[job_id], WAIT.total_seconds())
        finally:
            del self.waiting[job_id]


async def main(agent: str, queries: list[str]) -> None:
    async with Redis.from_url(os.environ["REDIS_URL"], decode_responses=True) as redis:
        sluice = Sluice(redis)
        # Give the model these definitions and this prompt, and pass its tool calls to call().
        listed = await sluice.call(agent, "list_tools", {"format": "anthropic"})
        if not listed["ok"]:
            sys.exit(listed["error"]["message"])
        print(json.dumps([tool["name"] for tool in listed["result"]["tools"]]))

        calls = [sluice.call(agent, "sql_query", {"query": query}) for query in queries]
        for reply in await asyncio.gather(*calls):
            print(json.dumps(reply["result"] if reply["ok"] else reply["error"]))
        sluice.reader.cancel()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
