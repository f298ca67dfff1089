# A start for /etc/sluice/sluice.yaml. configuration.md describes every key.
queue:
  url: redis://127.0.0.1:6379
worker:
  listen: 127.0.0.1:9464
  workspace: /var/lib/sluice
network:
  # Databases on private and loopback addresses are refused unless they are listed here.
  allow: []
policy: policy.yaml
