-- The orders of March 2026 (UTC) by a range scan of the primary key, in PostgreSQL or SQLite.
-- 1772323200000 and 1775001600000 are 1 March and 1 April in Unix milliseconds, and the other
-- numbers are the default layout's. `snowflaked bounds` prints the two IDs for any layout.
SELECT id
FROM orders
WHERE id BETWEEN ((1772323200000 - 1288834974657) << 22)
             AND ((1775001600000 - 1288834974657) << 22) - 1
ORDER BY id;
