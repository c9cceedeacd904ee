-- An invoice number with no gaps comes from the transaction that stores the invoice.
-- invoice_counter has one row, which stays locked until the commit. A rollback gives the number back.
BEGIN;
UPDATE invoice_counter SET last = last + 1;
INSERT INTO invoices (number) SELECT last FROM invoice_counter;
COMMIT;
