-- A copy of the orders in Doris. Create the table there first:
--   CREATE TABLE sales.orders (
--     ORDER_ID INT, CUSTOMER_ID INT, ORDER_DATE DATETIME(6), AMOUNT DECIMAL(10, 2), STATUS VARCHAR(30)
--   ) UNIQUE KEY (ORDER_ID) DISTRIBUTED BY HASH (ORDER_ID);
SET 'execution.checkpointing.interval' = '10 s';

CREATE CATALOG hana WITH (
  'type' = 'hana', 'connector' = 'hana-cdc', 'hostname' = '127.0.0.1', 'port' = '30015',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD'
);

CREATE TABLE doris_orders (
  ORDER_ID INT, CUSTOMER_ID INT, ORDER_DATE TIMESTAMP(6), AMOUNT DECIMAL(10, 2), STATUS STRING,
  PRIMARY KEY (ORDER_ID) NOT ENFORCED
) WITH (
  'connector' = 'doris', 'fenodes' = '127.0.0.1:8030', 'table.identifier' = 'sales.orders',
  'username' = 'root', 'password' = '', 'sink.label-prefix' = 'hana-orders',
  'sink.enable-delete' = 'true',
  'sink.properties.format' = 'json', 'sink.properties.read_json_by_line' = 'true'
);

INSERT INTO doris_orders SELECT * FROM hana.SAPHANA.ORDER_HEADER;
