-- Appends the orders after the last id that was copied. HANA evaluates the filter.
--
-- This misses every update and delete of an earlier order, and an order with a lower id
-- that commits after the load has run. 'connector' = 'hana-cdc' misses none of them.
SET 'execution.runtime-mode' = 'batch';

CREATE TABLE orders (order_id BIGINT, customer_id INT, order_date DATE, amount DECIMAL(10, 2)) WITH (
  'connector' = 'hana', 'url' = 'jdbc:sap://127.0.0.1:30015?currentschema=SAPHANA',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD', 'table-name' = 'ORDERS'
);

CREATE TABLE lake (order_id BIGINT, customer_id INT, order_date DATE, amount DECIMAL(10, 2)) WITH (
  'connector' = 'filesystem', 'path' = '/data/lake/orders', 'format' = 'json'
);

-- Yesterday's load, and where it ended.
INSERT OVERWRITE lake SELECT * FROM orders WHERE order_id <= 9000;
SELECT MAX(order_id) AS last_id FROM lake;

-- Today's load. A scheduler writes that id into the statement: only a literal is pushed down.
INSERT INTO lake SELECT * FROM orders WHERE order_id > 9000;
SELECT COUNT(*) AS orders, MAX(order_id) AS last_id FROM lake;
