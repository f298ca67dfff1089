databases:
  shop:
    engine: postgres
    login: vault:secret/sluice/db/shop
    tls: disable # the trial's server has no certificate
    ai_queries: true
    adhoc_sql: true
    mask: [customers.password_hash]
agents:
  reporter:
    databases:
      shop: {allow_write: false}
