-- How often two columns are NULL. Only those two are fetched from HANA.
SET 'execution.runtime-mode' = 'batch';

CREATE TABLE orders (order_id BIGINT, customer_id INT, order_date DATE, amount DECIMAL(10, 2)) WITH (
  'connector' = 'hana', 'url' = 'jdbc:sap://127.0.0.1:30015?currentschema=SAPHANA',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD', 'table-name' = 'ORDERS'
);

SELECT
  COUNT(*) AS orders,
  CAST(100.0 * (COUNT(*) - COUNT(customer_id)) / COUNT(*) AS DECIMAL(4, 1)) AS no_customer_percent,
  CAST(100.0 * (COUNT(*) - COUNT(order_date)) / COUNT(*) AS DECIMAL(4, 1)) AS no_date_percent
FROM orders;
