// What a team would write instead of sluice: stock clients, a transaction, a reply and an audit
// record. It has no guard, policy, ledger or audit chain.
//
//     node plain_worker.cjs redis|kafka PORT PREFIX DATABASE_URL
const { Pool } = require("pg");

const [broker, port, prefix, connectionString] = process.argv.slice(2);
const pool = new Pool({ connectionString, max: 8 });

async function run(job) {
  const writes = job.tool === "sql_execute";
  const client = await pool.connect();
  try {
    await client.query(writes ? "BEGIN" : "BEGIN READ ONLY");
    const text = job.args.query ?? job.args.statement;
    const found = await client.query({ text, values: job.args.params, rowMode: "array" });
    await client.query(writes ? "COMMIT" : "ROLLBACK");
    if (writes) return { ok: true, result: { affected_rows: found.rowCount } };
    const columns = found.fields.map((field) => field.name);
    return { ok: true, result: { columns, rows: found.rows, row_count: found.rowCount } };
  } catch (error) {
    await client.query("ROLLBACK");
    return { ok: false, error: { message: error.message } };
  } finally {
    client.release();
  }
}

async function answer(body) {
  const job = JSON.parse(body);
  const outcome = await run(job);
  const { id, agent, tool } = job;
  const record = { time: new Date(), id, agent, tool, statement: job.args.query, ok: outcome.ok };
  return { id, reply: JSON.stringify({ id, ...outcome }), record: JSON.stringify(record) };
}

async function serveRedis() {
  const Redis = require("ioredis");
  const reader = new Redis(Number(port), "127.0.0.1");
  const writer = new Redis(Number(port), "127.0.0.1", { enableAutoPipelining: true });
  const jobs = `${prefix}.jobs`;
  await reader.xgroup("CREATE", jobs, "plain", 0, "MKSTREAM");
  console.log("ready");
  for (;;) {
    const read = await reader.xreadgroup(
      "GROUP", "plain", "one", "COUNT", 256, "BLOCK", 1000, "STREAMS", jobs, ">");
    for (const [entry, [, body]] of read?.[0][1] ?? []) {
      answer(body).then(({ id, reply, record }) => Promise.all([
        writer.xadd(`${prefix}.audit`, "*", "record", record),
        writer.xadd(`${prefix}.replies`, "*", "id", id, "reply", reply),
        writer.xack(jobs, "plain", entry),
      ]));
    }
  }
}

async function serveKafka() {
  const { Kafka, logLevel } = require("kafkajs");
  const kafka = new Kafka({ brokers: [`127.0.0.1:${port}`], logLevel: logLevel.ERROR });
  const producer = kafka.producer();
  const consumer = kafka.consumer({ groupId: `${prefix}.plain` });
  await Promise.all([producer.connect(), consumer.connect()]);
  await consumer.subscribe({ topic: `${prefix}.jobs`, fromBeginning: true });
  consumer.on(consumer.events.GROUP_JOIN, () => console.log("ready"));
  await consumer.run({
    partitionsConsumedConcurrently: 12,
    autoCommitInterval: 1000,
    eachBatch: async ({ batch }) => {
      const done = await Promise.all(batch.messages.map((message) => answer(message.value)));
      await producer.sendBatch({ topicMessages: [
        { topic: `${prefix}.audit`, messages: done.map(({ record }) => ({ key: "one", value: record })) },
        { topic: `${prefix}.replies`, messages: done.map(({ id, reply }) => ({ key: id, value: reply })) },
      ] });
    },
  });
}

(broker === "kafka" ? serveKafka : serveRedis)();
