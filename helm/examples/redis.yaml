# Redis over TLS, the policy in a ConfigMap, and logins from a Kubernetes Secret:
#   kubectl create secret generic sluice --from-literal=REDIS_PASSWORD=... --from-literal=SHOP_URL=...
envFrom:
  - secretRef: {name: sluice}

config:
  queue:
    url: rediss://redis.example.com:6380
    username: sluice-worker
    password: env:REDIS_PASSWORD
  network:
    allow: [10.20.0.0/16]

policy:
  databases:
    shop:
      engine: postgres
      login: env:SHOP_URL
      ai_queries: true
      adhoc_sql: true
      max_bytes: 2097152
      mask: [customers.password_hash]
  agents:
    reporter:
      databases:
        shop: {allow_write: false}

keda:
  enabled: true
  metadata: {username: sluice-scaler}
  authenticationRef: redis-login
