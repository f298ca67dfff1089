"""The table that is measured: 101,000 orders of 8 mixed columns, on each engine."""

import datetime
import functools
import hashlib

import bson

from harness import database, shared

ROWS = 101_000
STATES = ("open", "paid", "shipped", "cancelled")
START = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
COLUMNS = """id integer PRIMARY KEY, email varchar(60), status varchar(20), note varchar(80),
    total numeric(10,2), created_at {timestamp}, gift boolean, quantity integer"""


def _order(number):
    return (
        number,
        f"customer{number % 5000}@example.com",
        STATES[number % 4],
        "note " + hashlib.sha256(b"%d" % number).hexdigest()[:32],
        f"{number * 37 % 100000 / 100:.2f}",
        START + datetime.timedelta(seconds=number * 61),
        number % 3 == 0,
        number % 17,
    )


def _fill_mongodb(db, orders):
    names = ("_id", "email", "status", "note", "total", "created_at", "gift", "quantity")
    documents = [dict(zip(names, order, strict=True)) for order in orders]
    db.mongo.orders.insert_many(d | {"total": bson.Decimal128(d["total"])} for d in documents)


def _fill_sql(db, orders):
    is_postgres = db.engine == "postgres"
    db.run(
        f"CREATE TABLE orders ({COLUMNS})".format(
            timestamp="timestamptz" if is_postgres else "datetime"
        )
    )
    if not is_postgres:
        orders = [(*order[:5], f"{order[5]:%F %T}", *order[6:]) for order in orders]
    marks = ", ".join(["?" if db.engine == "sqlite" else "%s"] * 8)
    connection = db.connect()
    cursor = connection.cursor()
    cursor.execute("BEGIN")
    cursor.executemany(f"INSERT INTO orders VALUES ({marks})", orders)
    cursor.execute("COMMIT")
    if is_postgres:
        cursor.execute("VACUUM ANALYZE orders")
    connection.close()


@functools.cache
def orders_on(kind, copy=1):
    db = shared(kind).database(f"orders{copy}") if kind != "sqlite" else database(kind)
    fill = _fill_mongodb if db.engine == "mongodb" else _fill_sql
    fill(db, [_order(number) for number in range(1, ROWS + 1)])
    return db


def add_tables(db, count):
    """Tables of twelve columns, each with a key and an index."""
    columns = ", ".join(f"field_{number} varchar(40)" for number in range(11))
    for start in range(0, count, 200):
        db.run(
            "".join(
                f"CREATE TABLE table_{number} (id integer PRIMARY KEY, {columns});"
                f"CREATE INDEX index_{number} ON table_{number} (field_0);"
                for number in range(start, min(start + 200, count))
            )
        )
    return db
