package org.hanacdc.e2e;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import org.apache.flink.runtime.util.EnvironmentInformation;
import org.apache.flink.types.Row;
import org.hanacdc.testing.Writers;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What SQL can do with a captured table. */
class ChangelogIT extends Sandboxed {
    private void insertUpdateDelete() {
        sql.execute(
                "BEGIN",
                "INSERT INTO T VALUES (7, 'a')",
                "UPDATE T SET V = 'b' WHERE ID = 7",
                "DELETE FROM T WHERE ID = 7",
                "COMMIT");
    }

    @Test
    void givesEveryChangeWithItsOldValues() throws Exception {
        createSmallTable(1);
        try (Job job = launch(SMALL, capture()).query(ALL)) {
            job.lines(1);
            sql.execute("BEGIN", "INSERT INTO T VALUES (5, 'never')", "ROLLBACK");
            insertUpdateDelete();
            sql.execute("UPDATE T SET ID = 9 WHERE ID = 1");
            assertThat(job.lines(7))
                    .containsExactly(
                            "+I[1, v1]",
                            "+I[7, a]",
                            "-U[7, a]",
                            "+U[7, b]",
                            "-D[7, b]",
                            "-D[1, v1]",
                            "+I[9, v1]");
        }
    }

    @Test
    void aParallelJobStreamsWithoutCheckpoints() throws Exception {
        createSmallTable(100);
        try (Job job =
                launch(SMALL, capture("scan.partition.num", "4")).parallelism(2).query(ALL)) {
            job.lines(100);
            sql.execute("INSERT INTO T VALUES (1000, 'new')");
            assertThat(job.lines(101)).endsWith("+I[1000, new]").hasSize(101);
        }
    }

    @Test
    void latestOffsetSkipsTheSnapshot() throws Exception {
        createSmallTable(3);
        try (Job job = launch(SMALL, capture("scan.startup.mode", " Latest-Offset ")).query(ALL)) {
            job.until(
                    "a change after the start",
                    () -> {
                        sql.execute("UPDATE T SET V = 'v1' WHERE ID = 1");
                        return job.output.size() > 0;
                    });
            assertThat(job.lines(2)).containsOnly("-U[1, v1]", "+U[1, v1]");
        }
    }

    @Test
    void aProjectionMayLeaveOutTheKey() throws Exception {
        createSmallTable(1);
        try (Job job =
                launch("v STRING, id INT", capture("table-name", "t")).query("SELECT v FROM T")) {
            job.lines(1);
            insertUpdateDelete();
            assertThat(job.lines(5)).containsExactly("+I[v1]", "+I[a]", "-U[a]", "+U[b]", "-D[b]");
        }
    }

    @Test
    void aCountNeedsNoColumn() throws Exception {
        createSmallTable(3);
        try (Job job = launch(SMALL, capture()).query("SELECT COUNT(*) FROM T")) {
            job.lines(5);
            sql.execute("DELETE FROM T WHERE ID = 1");
            assertThat(job.lines(7)).endsWith("+U[3]", "-U[3]", "+U[2]");
        }
    }

    @Test
    void aRowThatLeavesTheFilterIsRetracted() throws Exception {
        createSmallTable(1000);
        try (Job job =
                launch(SMALL, capture()).query("SELECT * FROM T WHERE V IN ('v1', 'open')")) {
            job.lines(1);
            sql.execute(
                    "UPDATE T SET V = 'open' WHERE ID = 2",
                    "UPDATE T SET V = 'open' WHERE ID = 1",
                    "UPDATE T SET V = 'x' WHERE ID = 3",
                    "UPDATE T SET V = 'closed' WHERE ID = 2");
            assertThat(job.lines(5))
                    .containsExactly(
                            "+I[1, v1]", "+I[2, open]", "-U[1, v1]", "+U[1, open]", "-D[2, open]");
        }
    }

    @Test
    void aFilteredChangelogStaysExactUnderWriters() throws Exception {
        Writers.createTable(sql, "T", 1000);
        String filter = " FROM T WHERE N < 1 AND ID >= 100";
        try (Writers writers = new Writers(box, "T", 1000, 7, Writers.Style.ANYTHING);
                Job job =
                        launch(
                                        WRITTEN,
                                        capture(
                                                "scan.partition.num",
                                                "3",
                                                "split.size",
                                                "100",
                                                "scan.rate-limit",
                                                "700"))
                                .parallelism(2)
                                .query("SELECT *" + filter)) {
            job.lines(1200);
            writers.stop();
            awaitReplica(job, Replica::strict, "SELECT ID, V, N" + filter);
        }
    }

    @Test
    void hasFlinkCdcsMetadataColumns() throws Exception {
        createSmallTable(1);
        String columns =
                """
                k STRING METADATA FROM 'row_kind' VIRTUAL, ID INT, op_ts TIMESTAMP_LTZ(3) METADATA VIRTUAL,
                table_name STRING METADATA VIRTUAL, schema_name STRING METADATA VIRTUAL,
                database_name STRING METADATA VIRTUAL""";
        String database = sql.query("SELECT DATABASE_NAME FROM SYS.M_DATABASE").get(0).get(0);
        String strategy = "table.optimizer.non-deterministic-update.strategy";
        try (Job job = launch(columns, capture()).set(strategy, "IGNORE").query(ALL)) {
            assertThat(job.lines(1))
                    .containsExactly(
                            "+I[+I, 1, 1970-01-01T00:00:00Z, T, %s, %s]"
                                    .formatted(box.schema, database));
            Instant now = Instant.now();
            insertUpdateDelete();
            job.lines(5);
            List<Row> changes =
                    job.output.elements().stream().skip(1).map(Row.class::cast).toList();
            assertThat(changes)
                    .extracting(row -> row.getField("k"))
                    .containsExactly("+I", "-U", "+U", "-D");
            assertThat(changes)
                    .allSatisfy(
                            row ->
                                    assertThat(row.<Instant>getFieldAs("op_ts"))
                                            .isCloseTo(now, within(5, ChronoUnit.MINUTES)));
        }
    }

    @Test
    void imagesMakeAStreamOfEvents() throws Exception {
        createSmallTable(1);
        String columns = "op_type STRING, `before` ROW<ID INT, V STRING>, `after` ROW<v STRING>";
        try (Job job = launch(columns, capture()).query(ALL)) {
            job.lines(1);
            insertUpdateDelete();
            assertThat(job.lines(4))
                    .containsExactly(
                            "+I[I, null, +I[v1]]",
                            "+I[I, null, +I[a]]",
                            "+I[U, +I[7, a], +I[b]]",
                            "+I[D, +I[7, b], null]");
        }
    }

    @Test
    void readsAChangelogAsAppendOnly() throws Exception {
        createSmallTable(1);
        try (Job job =
                launch(
                                "V STRING, row_kind STRING METADATA VIRTUAL",
                                capture("scan.read-changelog-as-append-only.enabled", "true"))
                        .query("SELECT * FROM T WHERE V <> 'b'")) {
            job.lines(1);
            insertUpdateDelete();
            assertThat(job.lines(3)).containsExactly("+I[v1, +I]", "+I[a, +I]", "+I[a, -U]");
        }
    }

    @Test
    void noCheckpointPartsAnAppendedUpdate() throws Exception {
        createSmallTable(7000);
        try (Job job =
                launch(SMALL, capture("scan.read-changelog-as-append-only.enabled", "true"))
                        .checkpoints()
                        .query(ALL)) {
            job.lines(7000);
            job.output.delay(100);
            // A moved key is two single records, which puts the pairs at odd places too.
            for (String value : List.of("a", "b")) {
                sql.execute(
                        "UPDATE T SET V = '%s', ID = CASE WHEN MOD(ID, 7) = 0 THEN -ID ELSE ID END"
                                .formatted(value));
            }
            assertThat(job.lines(35_000)).hasSize(35_000);
        }
    }

    /** With more readers than lanes, and with more lanes than are written to. */
    @ParameterizedTest
    @CsvSource({
        "3, 1, pipeline.name, no checkpoints",
        "1, 6, pipeline.name, no checkpoints",
        "2, 6, execution.checkpointing.interval, 2500 ms",
        "2, 6, pipeline.name, no checkpoints"
    })
    void idleLanesAndReadersDoNotHoldBackTheWatermark(
            int parallelism, String lanes, String setting, String value) throws Exception {
        sql.execute(
                "CREATE COLUMN TABLE T (ID INT PRIMARY KEY, TS TIMESTAMP)",
                "INSERT INTO T SELECT GENERATED_PERIOD_START, TO_TIMESTAMP('2024-01-01 00:10:00') FROM SERIES_GENERATE_INTEGER(1, 0, 600)",
                "INSERT INTO T VALUES (1000, '2024-01-01 01:10:00')");
        String windows =
                """
                SELECT window_start, COUNT(*) FROM TABLE(TUMBLE(TABLE T, DESCRIPTOR(TS), INTERVAL '1' HOUR))
                GROUP BY window_start, window_end""";
        try (Job job =
                launch(
                                "ID INT, TS TIMESTAMP(3), WATERMARK FOR TS AS TS - INTERVAL '1' SECOND",
                                capture(
                                        "scan.read-changelog-as-append-only.enabled",
                                        "true",
                                        "scan.partition.num",
                                        lanes))
                        .parallelism(parallelism)
                        .set(setting, value)
                        .query(windows)) {
            assertThat(job.lines(1)).containsExactly("+I[2024-01-01T00:00, 600]");
            sql.execute("INSERT INTO T VALUES (1001, '2024-01-01 02:10:00')");
            assertThat(job.lines(2)).endsWith("+I[2024-01-01T01:00, 1]");
        }
    }

    @Test
    void aChangelogCanHaveAParallelismOfItsOwn() throws Exception {
        Assumptions.assumeFalse(EnvironmentInformation.getVersion().startsWith("1.18"));
        createSmallTable(100);
        try (Job job =
                launch(SMALL, capture("scan.parallelism", "3", "scan.partition.num", "3"))
                        .parallelism(2)
                        .query(ALL)) {
            job.lines(100);
            sql.execute("UPDATE T SET V = 'a'", "UPDATE T SET V = 'b'");
            awaitReplica(job, Replica::strict, ALL);
            assertThat(job.graph().getVerticesTopologically())
                    .extracting(vertex -> vertex.getParallelism())
                    .containsExactly(3, 2, 1);
        }
    }
}
