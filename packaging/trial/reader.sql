CREATE ROLE reader LOGIN PASSWORD 'trial-reader';
GRANT SELECT ON customers, orders TO reader;
