package org.hanacdc.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.parallel.Isolated;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What a job leaves behind in the TaskManager and in HANA. */
@Isolated("counts the JVM's threads and libraries")
@StandInOnly
@EnabledOnOs(OS.LINUX)
class CleanupIT extends Sandboxed {
    @ParameterizedTest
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

    @Test
    void aQueryThatCannotReturnTakesItsTriggersAlong() throws Exception {
        createSmallTable(3);
        try (Job job = launch(SMALL, capture()).query(ALL)) {
            job.lines(3);
            assertThat(triggers()).isPositive();
        }
        Job.await("its triggers to go").until(() -> triggers() == 0);
        sql.execute("ALTER TABLE T DROP (V)", "INSERT INTO T VALUES (4)");
    }

    @Test
    void aValueThatStopsAReaderLeavesItsCauseInTheSlot() throws Exception {
        sql.execute(
                "CREATE COLUMN TABLE T (ID INT PRIMARY KEY, V INT)",
                "INSERT INTO T VALUES (1, NULL)");
        try (Job job =
                launch("ID INT, V INT NOT NULL, PRIMARY KEY (ID) NOT ENFORCED", capture())
                        .checkpoints()
                        .query(ALL)) {
            assertThat(job.failure()).hasStackTraceContaining("does not fit");
        }
        String failed =
                "SELECT COUNT(*) FROM %s.SLOTS WHERE FAILURE LIKE '%%column V%%'"
                        .formatted(box.captureSchema);
        Job.await("the cause").until(() -> sql.number(failed) == 1);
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
