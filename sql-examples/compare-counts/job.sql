-- Copies a table, then compares source and target. Equal counts do not prove equal rows,
-- so this also counts the rows that the copy lacks or holds with other values.
SET 'execution.runtime-mode' = 'batch';

CREATE TABLE orders (order_id BIGINT, customer_id INT, order_date DATE, amount DECIMAL(10, 2)) WITH (
  'connector' = 'hana', 'url' = 'jdbc:sap://127.0.0.1:30015?currentschema=SAPHANA',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD', 'table-name' = 'ORDERS'
);

CREATE TABLE lake (order_id BIGINT, customer_id INT, order_date DATE, amount DECIMAL(10, 2)) WITH (
  'connector' = 'filesystem', 'path' = '/data/lake/orders', 'format' = 'json'
);

INSERT OVERWRITE lake SELECT * FROM orders;

SELECT
  (SELECT COUNT(*) FROM orders) AS in_hana,
  (SELECT COUNT(*) FROM lake) AS in_lake,
  (SELECT COUNT(*) FROM (SELECT * FROM orders EXCEPT SELECT * FROM lake)) AS differing;
