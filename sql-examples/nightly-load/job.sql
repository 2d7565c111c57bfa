-- A nightly copy to files, read in 30 date ranges. The bounds only place the cuts:
-- orders before 2018, after 2023 or without a date are copied too.
SET 'execution.runtime-mode' = 'batch';
SET 'parallelism.default' = '2';

CREATE TABLE orders (order_id BIGINT, customer_id INT, order_date DATE, amount DECIMAL(10, 2)) WITH (
  'connector' = 'hana', 'url' = 'jdbc:sap://127.0.0.1:30015?currentschema=SAPHANA',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD', 'table-name' = 'ORDERS',
  'scan.partition.column' = 'order_date', 'scan.partition.num' = '30',
  'scan.partition.lower-bound' = '2018-01-01', 'scan.partition.upper-bound' = '2023-12-31',
  'scan.fetch-size' = '10000', 'scan.auto-commit' = 'false', 'query.timeout' = '1800'
);

CREATE TABLE lake (
  order_id BIGINT, customer_id INT, order_date DATE, amount DECIMAL(10, 2), order_year STRING
) PARTITIONED BY (order_year) WITH (
  'connector' = 'filesystem', 'path' = '/data/lake/orders', 'format' = 'json'
);

INSERT OVERWRITE lake
SELECT *, COALESCE(CAST(YEAR(order_date) AS STRING), 'undated') FROM orders;

SELECT order_year, COUNT(*) AS orders FROM lake GROUP BY order_year ORDER BY order_year;
