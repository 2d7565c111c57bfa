package org.hanacdc.ecosystem;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import org.hanacdc.testing.Writers;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIf;
import org.junit.jupiter.api.io.TempDir;

/** Real sinks end equal to the table, under concurrent writers and through a failover. */
class SinksIT extends Sandboxed {
    private static final String ALL = "SELECT * FROM T";
    private static Kafka kafka;

    @BeforeAll
    static void startKafka(@TempDir Path logs) throws Exception {
        kafka = new Kafka(logs);
    }

    @AfterAll
    static void stopKafka() {
        kafka.close();
    }

    @BeforeEach
    void createTable() {
        Writers.createTable(sql, "T", ROWS);
    }

    /** Starts a script in which {@code T} is the changelog and {@code sink} takes it. */
    private void start(String statements) throws Exception {
        flink().startSql(
                        """
                        SET 'parallelism.default' = '2';
                        %s;
                        %s;
                        INSERT INTO sink SELECT * FROM hana.%s.T;"""
                                .formatted(
                                        catalog("connector", "hana-cdc", "scan.partition.num", "4"),
                                        statements,
                                        box.schema));
    }

    @Test
    void kafkaGetsEveryChangeOnceAsDebeziumJson() throws Exception {
        start(
                """
                CREATE TABLE sink WITH (
                  'connector' = 'kafka', 'topic' = 'changes', 'properties.bootstrap.servers' = '%s',
                  'key.format' = 'json', 'key.fields' = 'ID', 'value.format' = 'debezium-json',
                  'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = 'it',
                  'properties.transaction.timeout.ms' = '600000'
                ) LIKE hana.%s.T (EXCLUDING OPTIONS)"""
                        .formatted(kafka.address, box.schema));
        assertEqualAfterFailover(1, () -> kafka.debeziumRows("changes"), ALL);
    }

    /** The materializer finds the row to retract by its bytes, after a trip through RocksDB. */
    @Test
    void upsertKafkaOnRocksDbEqualsTheTable() throws Exception {
        start(
                """
                SET 'state.backend.type' = 'rocksdb';
                SET 'table.exec.sink.upsert-materialize' = 'FORCE';
                CREATE TABLE sink WITH (
                  'connector' = 'upsert-kafka', 'topic' = 'upserts',
                  'properties.bootstrap.servers' = '%s', 'key.format' = 'json', 'value.format' = 'json'
                ) LIKE hana.%s.T (EXCLUDING OPTIONS)"""
                        .formatted(kafka.address, box.schema));
        assertEqualAfterFailover(2, () -> kafka.upsertRows("upserts"), ALL);
        assertThat(flink().graph().getStateBackendName().orElseThrow()).contains("RocksDB");
    }

    @Test
    void icebergUpsertsEqualTheTable() throws Exception {
        Path lake = directory.resolve("lake");
        start(
                """
                CREATE CATALOG lake WITH ('type' = 'iceberg', 'catalog-type' = 'hadoop', 'warehouse' = '%s');
                USE CATALOG lake;
                CREATE DATABASE db;
                USE db;
                CREATE TABLE sink (
                  ID INT, V STRING, N BIGINT, CHANGED TIMESTAMP(6), DELETED STRING,
                  PRIMARY KEY (ID) NOT ENFORCED
                ) WITH ('format-version' = '2', 'write.upsert.enabled' = 'true')"""
                        .formatted(lake));
        assertEqualAfterFailover(3, () -> Iceberg.rows(lake, "db.sink"), ALL);
    }

    @Test
    @EnabledIf(
            value = "org.hanacdc.ecosystem.Flink#hasCdc35",
            disabledReason = "needs -Pflink-cdc-3.5")
    void icebergFromAPipelineEqualsTheTable() throws Exception {
        Path lake = directory.resolve("lake");
        flink().startPipeline(
                        source("tables", "T", "scan.partition.num", "4")
                                + """
                                sink:
                                  type: iceberg
                                  catalog.properties.type: hadoop
                                  catalog.properties.warehouse: %s
                                pipeline:
                                  parallelism: 2
                                """
                                        .formatted(lake),
                        null);
        assertEqualAfterFailover(4, () -> Iceberg.rows(lake, box.schema + ".T"), ALL);
    }
}
