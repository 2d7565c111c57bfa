-- Every existing order, then every committed change.
CREATE TABLE hana_orders (
  ORDER_ID INT, CUSTOMER_ID INT, ORDER_DATE TIMESTAMP(3), AMOUNT DECIMAL(10, 2), STATUS STRING,
  PRIMARY KEY (ORDER_ID) NOT ENFORCED
) WITH (
  'connector' = 'hana-cdc', 'hostname' = '127.0.0.1', 'port' = '30015',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD', 'database' = 'HXE',
  'schema-name' = 'SAPHANA', 'table-name' = 'ORDER_HEADER'
);

CREATE TABLE console WITH ('connector' = 'print') LIKE hana_orders (EXCLUDING ALL);

INSERT INTO console SELECT * FROM hana_orders;
