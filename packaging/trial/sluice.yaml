queue:
  url: redis://redis:6379
network:
  # Compose takes its network from these ranges.
  allow: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]
policy: policy.yaml
