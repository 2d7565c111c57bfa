-- HANA's orders together with a web shop's, which come from another connector.
SET 'execution.runtime-mode' = 'batch';

CREATE TABLE orders (order_id BIGINT, customer_id INT, order_date DATE, amount DECIMAL(10, 2)) WITH (
  'connector' = 'hana', 'url' = 'jdbc:sap://127.0.0.1:30015?currentschema=SAPHANA',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD', 'table-name' = 'ORDERS'
);

CREATE TABLE shop_orders (order_id BIGINT, amount DECIMAL(10, 2)) WITH (
  'connector' = 'filesystem', 'path' = '/data/lake/shop', 'format' = 'csv'
);
INSERT OVERWRITE shop_orders VALUES (900001, 20.00), (900002, 35.50);

SELECT origin, COUNT(*) AS orders, SUM(amount) AS revenue
FROM (
  SELECT 'hana' AS origin, amount FROM orders
  UNION ALL
  SELECT 'shop', amount FROM shop_orders
)
GROUP BY origin ORDER BY origin;
