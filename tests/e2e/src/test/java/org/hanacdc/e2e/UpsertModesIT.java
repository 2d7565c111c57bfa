package org.hanacdc.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.table.data.RowData;
import org.hanacdc.flink.source.HanaSource;
import org.hanacdc.testing.Session;
import org.hanacdc.testing.Writers;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The capture modes {@code keys} and {@code timestamp}, whose upserts converge on the table. */
class UpsertModesIT extends Sandboxed {
    private static final int ROWS = 1500;
    private static final String LIVE_ROWS = "SELECT ID, V, N FROM T WHERE DELETED IS NULL";

    @BeforeEach
    void createTable() {
        Writers.createTable(sql, "T", ROWS);
        if (box.hana.isStandIn()) {
            sql.execute("GRANT CATALOG READ TO " + box.user);
        }
    }

    private Map<String, String> mode(String mode) {
        Map<String, String> options = capture("capture.mode", mode);
        if (mode.equals("timestamp")) {
            options.remove("capture.schema");
            options.put("capture.timestamp-column", "CHANGED");
            options.put("capture.timestamp-zone", "utc");
            options.put("capture.timestamp-margin", "1 s");
            options.put("capture.deletes", "flag");
            options.put("capture.deletes.column", "DELETED");
            options.put("capture.deletes.value", "X");
        }
        return options;
    }

    /** In DataStream, because SQL would normalise the upserts before the sink could see them. */
    private Job start(Launch launch, String mode) throws Exception {
        Map<String, String> options = mode(mode);
        options.remove("connector");
        HanaSource<RowData> source =
                HanaSource.builder()
                        .options(options)
                        .splitSize(120)
                        .fetchSize(50)
                        .option("scan.partition.num", "5")
                        .option("scan.rate-limit", "800")
                        .rowData(WrittenRows.TYPE)
                        .build();
        return launch.checkpoints().restarts().stream(
                env ->
                        WrittenRows.lines(
                                env.fromSource(source, WatermarkStrategy.noWatermarks(), "hana")
                                        .uid("hana")));
    }

    @ParameterizedTest
    @ValueSource(strings = {"keys", "timestamp"})
    void convergesThroughFailoverAndRescaling(String mode, @TempDir Path directory)
            throws Throwable {
        Writers.Style style = mode.equals("keys") ? Writers.Style.ANYTHING : Writers.Style.STAMPED;
        try (Writers writers = new Writers(box, "T", ROWS, mode.length(), style)) {
            String savepoint;
            Output output;
            try (Job job = start(new Launch().parallelism(2), mode)) {
                job.lines(ROWS / 5);
                job.awaitCheckpoint();
                job.survive(job.output::failOnce);
                job.lines(ROWS * 2 / 3);
                savepoint = job.stopWithSavepoint(directory);
                output = job.output;
            }
            try (Job job = start(new Launch().parallelism(4).restore(savepoint, output), mode)) {
                job.lines(Math.max(ROWS * 3 / 2, output.size() + 1));
                job.awaitCheckpoint();
                job.survive(job.output::failOnce);
                int commits = writers.commits();
                job.until("more commits", () -> writers.commits() > commits + 30);
                writers.stop();
                awaitReplica(job, Replica::upserts, LIVE_ROWS);
                assertThat(output.starts()).isEqualTo(4);
            }
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"keys", "timestamp"})
    void sqlSeesARowThatCommitsLongAfterANewerOne(String mode) throws Exception {
        String update = "UPDATE T SET V = '%s', CHANGED = CURRENT_UTCTIMESTAMP WHERE ID = %d";
        Session late = box.connect();
        try (Job job = launch(WRITTEN, mode(mode)).query(ALL)) {
            job.lines(ROWS);
            late.execute("BEGIN", update.formatted("late", 1));
            // Newer rows keep committing for longer than the margin.
            long until = System.currentTimeMillis() + 2500;
            job.until(
                    "time to pass",
                    () -> {
                        sql.execute(update.formatted("t" + System.currentTimeMillis(), 2));
                        return System.currentTimeMillis() > until;
                    });
            late.execute("COMMIT");
            sql.execute(
                    mode.equals("keys")
                            ? "DELETE FROM T WHERE ID = 3"
                            : "UPDATE T SET DELETED = 'X', CHANGED = CURRENT_UTCTIMESTAMP WHERE ID = 3");
            awaitReplica(job, Replica::strict, LIVE_ROWS);
            assertThat(installedObjects() == 0)
                    .as("nothing is installed")
                    .isEqualTo(mode.equals("timestamp"));
        }
    }

    /** Flink fails a stop if a hint reaches a finished reader, and here each poll gives one. */
    @RepeatedTest(6)
    void aJobStopsCleanlyAmidHints(@TempDir Path directory) throws Exception {
        Map<String, String> options = mode("timestamp");
        options.put("poll.interval", "1 ms");
        try (Job job = launch(WRITTEN, options).parallelism(4).query(ALL)) {
            job.lines(ROWS);
            job.stopWithSavepoint(directory);
            assertThat(job.finish()).hasSize(ROWS);
        }
    }

    @Test
    void stateOfOneModeIsRefusedInAnother(@TempDir Path directory) throws Exception {
        try (Job keys = start(new Launch(), "keys")) {
            keys.lines(1);
            String savepoint = keys.stopWithSavepoint(directory);
            try (Job rows = start(new Launch().restore(savepoint, keys.output), "rows")) {
                assertThat(rows.failure()).hasMessageContainingAll("capture.mode", "keys", "rows");
                assertThat(rows.hasRestarted()).isFalse();
            }
        }
    }
}
