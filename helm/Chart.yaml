apiVersion: v2
name: sluice
description: Workers that run AI agents' database tool calls from a queue, under policy
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [database, agents, kafka, redis, vault, mcp]
