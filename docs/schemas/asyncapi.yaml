asyncapi: 3.0.0
info:
  title: sluice
  version: 0.1.0
  description: The topics of a sluice worker, on Redis Streams or Kafka.
defaultContentType: application/json

servers:
  redis: {host: "127.0.0.1:6379", protocol: redis}
  kafka: {host: "127.0.0.1:9092", protocol: kafka}

channels:
  jobs:
    address: "{prefix}.jobs"
    description: Read from the beginning by the group `sluice`, on Kafka `{prefix}.workers`.
    parameters: &parameters
      prefix: {description: The setting queue.prefix., default: sluice}
    messages:
      job:
        summary: A tool call, as JSON or MessagePack.
        description: The Redis entry's field `job`, or the Kafka record's value.
        payload: {$ref: job.schema.json}
  replies:
    address: "{prefix}.replies"
    description: A job's `reply_to` may name a stream or topic under this one instead.
    parameters: *parameters
    messages:
      reply:
        summary: The answer to a job, in the job's encoding. It may come more than once.
        description: The Redis entry's fields `id` and `reply`, or the Kafka record's key and value.
        correlationId: {location: "$message.payload#/id"}
        payload: {$ref: reply.schema.json}
  audit:
    address: "{prefix}.audit"
    parameters: *parameters
    messages:
      record:
        summary: One link of a worker's audit chain, always JSON.
        description: The Redis entry's field `record`, or the Kafka record's value.
        payload: {$ref: audit.schema.json}
  dead:
    address: "{prefix}.dead"
    parameters: *parameters
    messages:
      dead:
        summary: A message that cannot be answered, whole.
        description: The Redis entry's fields `job` and `reason`, or the Kafka record's value and header.
        contentType: application/octet-stream
        headers:
          type: object
          properties:
            reason: {type: string}
        payload: {type: string, format: binary}
  control:
    address: "{prefix}.control"
    description: Between workers and commands. Other programs neither read nor write it.
    parameters: *parameters
    messages:
      notice:
        payload:
          type: object
          required: [notice]
          properties:
            notice: {type: string, examples: [policy, discover, cancel]}

operations:
  serveJob:
    action: receive
    channel: {$ref: "#/channels/jobs"}
    reply:
      channel: {$ref: "#/channels/replies"}
  recordEvent:
    action: send
    channel: {$ref: "#/channels/audit"}
  buryMessage:
    action: send
    channel: {$ref: "#/channels/dead"}
  hearNotice:
    action: receive
    channel: {$ref: "#/channels/control"}
  sendNotice:
    action: send
    channel: {$ref: "#/channels/control"}
