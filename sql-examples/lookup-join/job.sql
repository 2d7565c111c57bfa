-- Looks up each order's customer in HANA, and remembers the answers for ten minutes.
CREATE TABLE orders (order_id INT, customer_id INT, seen AS PROCTIME()) WITH (
  'connector' = 'hana', 'url' = 'jdbc:sap://127.0.0.1:30015?currentschema=SAPHANA',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD', 'table-name' = 'ORDER_HEADER'
);

CREATE TABLE customers (customer_id INT, name STRING) WITH (
  'connector' = 'hana', 'url' = 'jdbc:sap://127.0.0.1:30015?currentschema=SAPHANA',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD', 'table-name' = 'CUSTOMERS',
  'lookup.cache' = 'PARTIAL', 'lookup.partial-cache.max-rows' = '10000',
  'lookup.partial-cache.expire-after-write' = '10 min'
);

SELECT o.order_id, c.name
FROM orders AS o
LEFT JOIN customers FOR SYSTEM_TIME AS OF o.seen AS c ON o.customer_id = c.customer_id;
