-- A copy of the orders in an Iceberg table, which each checkpoint brings up to date.
SET 'execution.checkpointing.interval' = '1 s';

CREATE CATALOG hana WITH (
  'type' = 'hana', 'connector' = 'hana-cdc', 'hostname' = '127.0.0.1', 'port' = '30015',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD'
);

CREATE CATALOG lake WITH ('type' = 'iceberg', 'catalog-type' = 'hadoop', 'warehouse' = '/data/lake');
CREATE DATABASE IF NOT EXISTS lake.sales;

-- Iceberg's timestamps have six digits, and HANA's seven.
CREATE TABLE IF NOT EXISTS lake.sales.orders (
  ORDER_ID INT, CUSTOMER_ID INT, ORDER_DATE TIMESTAMP(6), AMOUNT DECIMAL(10, 2), STATUS STRING,
  PRIMARY KEY (ORDER_ID) NOT ENFORCED
) WITH ('format-version' = '2', 'write.upsert.enabled' = 'true');

INSERT INTO lake.sales.orders SELECT * FROM hana.SAPHANA.ORDER_HEADER;
