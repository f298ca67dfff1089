-- A sample shop, in SQL that SQLite and PostgreSQL both read.
CREATE TABLE customers (
    id integer PRIMARY KEY,
    name text NOT NULL,
    city text NOT NULL,
    password_hash text NOT NULL
);
CREATE TABLE orders (
    id integer PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customers,
    status text NOT NULL,
    total_cents integer NOT NULL
);

INSERT INTO customers VALUES
    (1, 'Harbour Books', 'Lisbon', 'hash-1'),
    (2, 'Northside Cycles', 'Oslo', 'hash-2'),
    (3, 'Green Table', 'Nairobi', 'hash-3');

WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 500)
INSERT INTO orders
SELECT n, 1 + n % 3, CASE WHEN n % 4 = 0 THEN 'open' ELSE 'paid' END, 500 + n * 731 % 9000
FROM numbers;
