"""Real servers and real workers for the end-to-end tests. tests/README.md shows their use."""

from .brokers import Kafka, Message, Redis
from .command import cli, environment
from .databases import Database, MariaDB, MongoDB, MySQL, PgBouncer, Postgres, workspace
from .deployment import AGENT, Deployment, Worker, merge, write_yaml
from .messages import check_no_secret, check_schema, dumps, loads
from .process import CANARY, Process, free_port, new_folder, run, unique, wait_until
from .programs import BINARY, CACHE, NODE_MODULES, ROOT, SANITIZED, corpus, missing, node, program
from .proxy import Proxy
from .registry import ALL_KINDS, BROKERS, SQL_KINDS, database, kinds, shared
from .server import Server
from .side_by_side import side_by_side
from .tls import Authority, authority
from .vault import Vault
