# A trial with Redis, Vault and PostgreSQL. The passwords are public, so no port is published.
#
#   cd packaging/trial
#   docker compose up --build --detach
#   docker compose exec worker sluice call --agent reporter sql_query 'query=SELECT * FROM customers'
#   docker compose down --volumes
name: sluice-trial

services:
  worker:
    build: ../..
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    stop_grace_period: 90s
    environment:
      VAULT_ADDR: http://vault:8200
      VAULT_TOKEN: trial-token
    volumes:
      - ./sluice.yaml:/etc/sluice/sluice.yaml:ro
      - ./policy.yaml:/etc/sluice/policy.yaml:ro
    depends_on:
      redis: {condition: service_started}
      postgres: {condition: service_healthy}
      store-login: {condition: service_completed_successfully}

  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: trial-superuser
    volumes:
      - ./shop.sql:/docker-entrypoint-initdb.d/1-shop.sql:ro
      - ./reader.sql:/docker-entrypoint-initdb.d/2-reader.sql:ro
    healthcheck:
      # Over TCP, which is closed until the scripts above have run.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30

  vault:
    image: hashicorp/vault:1.21
    environment:
      VAULT_DEV_ROOT_TOKEN_ID: trial-token
      VAULT_ADDR: http://127.0.0.1:8200
      VAULT_TOKEN: trial-token
      SKIP_SETCAP: "true"
    healthcheck:
      test: [CMD, vault, read, secret/config]
      interval: 2s
      retries: 30

  store-login:
    image: hashicorp/vault:1.21
    entrypoint: [vault]
    command: [kv, put, secret/sluice/db/shop, "url=postgres://reader:trial-reader@postgres:5432/shop"]
    environment:
      VAULT_ADDR: http://vault:8200
      VAULT_TOKEN: trial-token
    depends_on:
      vault: {condition: service_healthy}
