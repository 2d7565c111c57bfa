-- Every order and every change, exactly once, as Debezium's JSON in a Kafka topic.
SET 'execution.checkpointing.interval' = '1 s';

CREATE CATALOG hana WITH (
  'type' = 'hana', 'connector' = 'hana-cdc', 'hostname' = '127.0.0.1', 'port' = '30015',
  'username' = 'CDC_USER', 'password.env' = 'HANA_PASSWORD'
);

-- The key keeps all changes of an order in one partition, and so in order.
CREATE TABLE orders_topic WITH (
  'connector' = 'kafka', 'topic' = 'orders', 'properties.bootstrap.servers' = '127.0.0.1:9092',
  'key.format' = 'json', 'key.fields' = 'ORDER_ID', 'value.format' = 'debezium-json',
  'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = 'hana-orders',
  'properties.transaction.timeout.ms' = '600000'
) LIKE hana.SAPHANA.ORDER_HEADER (EXCLUDING OPTIONS);

INSERT INTO orders_topic SELECT * FROM hana.SAPHANA.ORDER_HEADER;
