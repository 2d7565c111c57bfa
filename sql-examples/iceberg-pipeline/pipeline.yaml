# Copies of two tables in an Iceberg warehouse. Flink CDC creates them from HANA's definitions.
source:
  type: hana-cdc
  hostname: 127.0.0.1
  port: 30015
  username: CDC_USER
  password.env: HANA_PASSWORD
  database: HXE
  schema: SAPHANA
  tables: ORDER_HEADER,CUSTOMERS

route:
  - source-table: SAPHANA.\.*
    sink-table: sales.<>
    replace-symbol: <>

sink:
  type: iceberg
  catalog.properties.type: hadoop
  catalog.properties.warehouse: /data/lake

pipeline:
  name: HANA to Iceberg
  parallelism: 1
