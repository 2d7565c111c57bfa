-- Orders and revenue by status, always current, in a Kafka topic. RocksDB holds the sums.
SET 'execution.checkpointing.interval' = '1 s';
SET 'state.backend.type' = 'rocksdb';

CREATE CATALOG hana WITH (
  'type' = 'hana', 'connector' = 'hana-cdc', 'hostname' = '127.0.0.1', 'port' = '30015',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD'
);

CREATE TABLE revenue (
  status STRING, orders BIGINT, amount DECIMAL(38, 2), PRIMARY KEY (status) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka', 'topic' = 'revenue',
  'properties.bootstrap.servers' = '127.0.0.1:9092', 'key.format' = 'json', 'value.format' = 'json'
);

INSERT INTO revenue
SELECT STATUS, COUNT(*), SUM(AMOUNT) FROM hana.SAPHANA.ORDER_HEADER GROUP BY STATUS;
