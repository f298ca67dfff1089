# A start for /etc/sluice/policy.yaml. `sluice db add` and `sluice agent attach` fill it.
databases: {}
agents: {}
