package org.hanacdc.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.hanacdc.flink.bridge.PermanentHanaException;
import org.hanacdc.testing.Writers;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** How a job starts, fails and ends, and what it leaves behind. */
@StandInOnly
class LifecycleIT extends Sandboxed {
    private static final String LOOKUP =
            "SELECT V FROM (SELECT 1 AS K, PROCTIME() AS P) AS S JOIN T FOR SYSTEM_TIME AS OF S.P ON S.K = T.ID";

    @ParameterizedTest
    @ValueSource(strings = {ALL, LOOKUP})
    void aFailedLoginIsNeverRetried(String query) throws Exception {
        createSmallTable(3);
        try (Job job =
                launch(SMALL, capture("password", "Wrong123"))
                        .parallelism(4)
                        .restarts()
                        .query(query)) {
            assertThat(job.failure())
                    .isInstanceOf(PermanentHanaException.class)
                    .hasMessageContaining(box.user)
                    .hasMessageNotContaining("Wrong123");
            assertThat(job.hasRestarted()).isFalse();
        }
        assertThat(box.counter("FAILED_LOGINS")).isEqualTo(1);
    }

    @Test
    void aPasswordThatChangesUnderAJobDoesNotLockTheUser() throws Exception {
        createSmallTable(800);
        try (Job job =
                launch(SMALL, capture("scan.partition.num", "8"))
                        .parallelism(4)
                        .checkpoints()
                        .restarts()
                        .query(ALL)) {
            job.lines(800);
            sql.execute(
                    "ALTER USER %s PASSWORD \"Changed123\" NO FORCE_FIRST_PASSWORD_CHANGE"
                            .formatted(box.user),
                    "CALL SIM.CUT('%s')".formatted(box.user),
                    "UPDATE T SET V = 'x'");
            assertThat(job.failure()).isInstanceOf(PermanentHanaException.class);
        }
        assertThat(box.counter("FAILED_LOGINS")).as("six lock a user").isBetween(1L, 5L);
    }

    @Test
    void aGapStopsTheJobForGood() throws Exception {
        createSmallTable(3);
        try (Job job =
                launch(SMALL, capture("heartbeat.interval", "200 ms"))
                        .checkpoints()
                        .restarts()
                        .query(ALL)) {
            job.lines(3);
            sql.execute("TRUNCATE TABLE T", "INSERT INTO T VALUES (1, 'again')");
            assertThat(job.failure())
                    .isInstanceOf(PermanentHanaException.class)
                    .hasMessageContainingAll(box.schema, "TRUNCATE");
            assertThat(job.hasRestarted()).isFalse();
        }
    }

    @Test
    void cutConnectionsCostNoRestartAndNoRow() throws Exception {
        Writers.createTable(sql, "T", 1000);
        try (Writers writers = new Writers(box, "T", 1000, 3, Writers.Style.ANYTHING);
                Job job =
                        launch(
                                        WRITTEN,
                                        capture(
                                                "scan.partition.num",
                                                "4",
                                                "fetch.size",
                                                "50",
                                                "scan.rate-limit",
                                                "500"))
                                .parallelism(2)
                                .query(ALL)) {
            for (int lines : List.of(200, 700, 1500)) {
                job.lines(lines);
                sql.execute("CALL SIM.CUT('%s')".formatted(box.user));
            }
            job.lines(job.output.size() + 100);
            writers.stop();
            awaitReplica(job, Replica::strict, "SELECT ID, V, N FROM T");
        }
    }

    @ParameterizedTest
    @EnabledOnOs(OS.LINUX)
    @CsvSource({
        "FETCH, silent, false",
        "FETCH, hold, false",
        "LOGIN, silent, false",
        "COMMIT, silent, false",
        "\"T\", silent, true"
    })
    void cancellingABlockedJobLeavesNothingBehind(String request, String action, boolean lookup)
            throws Exception {
        createSmallTable(1000);
        Job.await("the threads of earlier jobs to end").until(() -> connectorThreads().isEmpty());
        box.fault(request, action, 0, -1);
        // Far longer than any wait here: only the cancellation can end the call.
        try (Job job =
                launch(
                                SMALL,
                                capture(
                                        "fetch.size",
                                        "100",
                                        "socket.timeout",
                                        "1 h",
                                        "connect.timeout",
                                        "1 h"))
                        .parallelism(2)
                        .query(lookup ? LOOKUP : ALL)) {
            job.until("a blocked call", box::faultFired);
            assertThat(connectorThreads()).isNotEmpty();
        }
        Job.await("threads to end").untilAsserted(() -> assertThat(connectorThreads()).isEmpty());
        Job.await("sessions to end")
                .untilAsserted(() -> assertThat(box.counter("OPEN_SESSIONS")).isZero());
        assertThat(box.counter("OPEN_CURSORS")).isZero();
    }

    /** Java's and Rust's alike: only the kernel sees both. */
    private static List<String> connectorThreads() throws IOException {
        List<String> names = new ArrayList<>();
        try (Stream<Path> threads = Files.list(Path.of("/proc/self/task"))) {
            for (Path thread : threads.toList()) {
                try {
                    names.add(Files.readString(thread.resolve("comm")).strip());
                } catch (IOException ended) {
                    // It was there a moment ago.
                }
            }
        }
        return names.stream().filter(name -> name.startsWith("hana")).toList();
    }

    @Test
    @EnabledOnOs(OS.LINUX)
    void eachJobsClassLoaderLoadsItsOwnLibrary() throws Exception {
        createSmallTable(3);
        List<String> before = loadedLibraries();
        try (Job cancelled = launch(SMALL, capture()).asUserJar().query(ALL)) {
            cancelled.lines(3);
        }
        try (Job one = launch(SMALL, capture()).asUserJar().query(ALL);
                Job other = launch(SMALL, capture()).asUserJar().query(ALL)) {
            one.lines(3);
            other.lines(3);
            sql.execute("DELETE FROM T WHERE ID = 2");
            assertThat(one.lines(4)).endsWith("-D[2, v2]").isEqualTo(other.lines(4));
            // For each job, the JobManager's copy and the TaskManager's.
            assertThat(loadedLibraries())
                    .filteredOn(copy -> !before.contains(copy))
                    .hasSizeGreaterThanOrEqualTo(4)
                    .allMatch(copy -> copy.endsWith("(deleted)"));
        }
    }

    private static List<String> loadedLibraries() throws IOException {
        return Files.readAllLines(Path.of("/proc/self/maps")).stream()
                .filter(line -> line.contains("libhana_cdc_jni"))
                .map(line -> line.substring(line.indexOf('/')))
                .distinct()
                .toList();
    }
}
