#!/usr/bin/env bash
# `./dev demo`: a private Redis, a sample SQLite shop, a real worker and a few jobs.
set -euo pipefail

binary=$(realpath "$1")
here=$(dirname "$(realpath "$0")")
folder=$(mktemp -d)
children=()

clean_up() {
    local index
    for ((index = ${#children[@]} - 1; index >= 0; index--)); do
        kill "${children[index]}" 2>/dev/null || true
        wait "${children[index]}" || true
    done
    rm -rf "$folder"
}
trap clean_up EXIT

# The demo must not reach the broker or Vault of whoever runs it.
unset "${!SLUICE_@}" "${!VAULT_@}"
cd "$folder"

# Sets $port. A Redis that finds its port taken exits, and the next one tries another.
start_redis() {
    for port in $(shuf -i 10000-14999 -n 20); do
        redis-server --bind 127.0.0.1 --port "$port" --save '' --appendonly yes >redis.log &
        while kill -0 $! 2>/dev/null; do
            if grep -qs 'Ready to accept' redis.log; then
                children+=($!)
                return
            fi
            sleep 0.05
        done
    done
    cat redis.log >&2
    exit 1
}

# show STATUS TITLE ARGUMENT...: prints a sluice command and runs it. It must exit with STATUS.
show() {
    local expected=$1 status=0 word line=sluice
    printf '\n# %s\n' "$2"
    shift 2
    for word; do
        [[ $word == *' '* ]] && word=\'$word\'
        line+=" $word"
    done
    printf '$ %s\n' "$line"
    "$binary" "$@" 2>&1 || status=$?
    if [ $status != "$expected" ]; then
        printf 'The demo failed. The worker said:\n%s\n' "$(<worker.log)" >&2
        exit 1
    fi
}

start_redis
mkdir data
sqlite3 data/shop.db <"$here/shop.sql"
cat >sluice.yaml <<END
queue: {url: "redis://127.0.0.1:$port"}
worker: {listen: "off", workspace: data}
policy: policy.yaml
END
cat >policy.yaml <<END
databases:
  shop:
    engine: sqlite
    file: shop.db
    ai_queries: true
    adhoc_sql: true
    max_rows: 5
    mask: [customers.password_hash]
agents:
  reporter:
    databases:
      shop: {allow_write: false}
END
"$binary" worker >worker.log 2>&1 &
children+=($!)

printf '# A worker is serving a Redis stream under this policy:\n%s\n' "$(<policy.yaml)"
ask=(call --agent reporter sql_query)
show 0 'A query.' "${ask[@]}" 'query=SELECT name, count(*) AS orders, sum(total_cents) AS cents
    FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY name ORDER BY cents DESC'
show 0 'Rows stop at max_rows, and the reply says so.' \
    "${ask[@]}" 'query=SELECT id, status FROM orders' count=true
show 0 'The masked column does not exist for the agent. This is the reply as it is on the queue.' \
    "${ask[@]}" 'query=SELECT * FROM customers WHERE id = 1' --json
show 1 'A write is refused.' "${ask[@]}" 'query=DELETE FROM orders WHERE id = 1'
show 0 'Every job left an audit record.' audit search --agent reporter
show 0 'The records form a hash chain.' audit verify

cat <<END

# To try your own database, read-only and with no broker or configuration:
export SHOP_URL=postgres://reader:PASSWORD@localhost/shop
$1 call --url-env SHOP_URL sql_list_tables
# To run workers on it, see docs/configuration.md.
END
