-- A job that finds a write which fired no trigger. The table has no mirror, as a large one would not.
-- It is audited every second here, instead of every day.
CREATE TABLE hana_orders (
  ORDER_ID INT, AMOUNT DECIMAL(10, 2), PRIMARY KEY (ORDER_ID) NOT ENFORCED
) WITH (
  'connector' = 'hana-cdc', 'hostname' = '127.0.0.1', 'port' = '30015',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD',
  'schema-name' = 'SAPHANA', 'table-name' = 'ORDER_HEADER',
  'capture.mirror' = 'never', 'capture.audit-interval' = '1 s'
);

CREATE TABLE console (ORDER_ID INT, AMOUNT DECIMAL(10, 2)) WITH ('connector' = 'print');

INSERT INTO console SELECT * FROM hana_orders;
