-- Takes the IDs of orders (id BIGINT PRIMARY KEY) apart, in PostgreSQL or SQLite.
-- The numbers are the default layout's: its epoch, then 5 + 5 + 12 bits below the time.
SELECT id,
       (id >> 22) + 1288834974657 AS unix_ms,
       (id >> 17) & 31            AS datacenter,
       (id >> 12) & 31            AS worker,
       id & 4095                  AS sequence
FROM orders
ORDER BY id;
