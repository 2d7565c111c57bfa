package org.hanacdc.ecosystem;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.awaitility.Awaitility;
import org.hanacdc.testing.Sandbox;
import org.hanacdc.testing.Writers;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The manual's upgrade steps on a standalone cluster, from the first release's jar to today's. */
@Tag("slow")
class UpgradeIT extends Sandboxed {
    /** The commit of release 0.1.0, whose state and capture schema are format 1. */
    private static final String FIRST_RELEASE = "e9b9890";

    private static final Map<String, String> MODES = Map.of("R", "rows", "K", "keys");
    private static final List<String> TABLES = List.of("R", "K");

    @Test
    void aSavepointOfTheOldJarGoesOnExactlyUnderWriters() throws Exception {
        Path oldJar = userJar(Standalone.provide("old-jar", FIRST_RELEASE), "old.jar");
        Path newJar = userJar(Standalone.connector(), "new.jar");
        TABLES.forEach(table -> Writers.createTable(sql, table, ROWS));
        try (Standalone cluster = new Standalone("1.20.5", directory, List.of());
                Writers writers = new Writers(box, TABLES, ROWS, 13, Writers.Style.ANYTHING)) {
            cluster.start();
            String old = cluster.submit(oldJar, copy("sink", TABLES));
            cluster.awaitReply("/jobs/" + old + "/checkpoints", "\"completed\":[1-9]");

            String query = cluster.submit(newJar, copy("query", List.of("R")));
            cluster.awaitReply("/jobs/" + query + "/exceptions", "would stop job " + old);
            awaitCommits(writers);
            writers.whilePaused(() -> awaitCopies(cluster, old));
            assertThat(format()).isEqualTo(1);

            awaitCommits(writers);
            String savepoint = cluster.stopWithSavepoint(old);
            awaitCommits(writers);
            String restored = cluster.restore(savepoint, newJar, copy("sink", TABLES));
            cluster.awaitReply("/jobs/" + restored + "/checkpoints", "\"completed\":[1-9]");
            awaitCommits(writers);
            // The rows of a second snapshot would not fit those that the sink holds.
            writers.whilePaused(() -> awaitCopies(cluster, restored));
            assertThat(format()).isEqualTo(3);

            // Each table has got a successor, which has a ceiling, and a mirror that can mend.
            String renewed =
                    """
                    SELECT COUNT(*) FROM %s.CAPTURES C JOIN %1$s.CEILINGS L ON L.GENERATION_ID = C.GENERATION_ID
                    WHERE C.GENERATION_ID <> C.ID AND C.MIRROR_COMPLETE = 1"""
                            .formatted(box.captureSchema);
            Awaitility.await().atMost(Flink.PATIENCE).until(() -> sql.number(renewed) == 2);
            TABLES.forEach(table -> Writers.truncateAndLoad(sql, table, ROWS / 2));
            awaitCommits(writers);
            writers.stop();
            awaitCopies(cluster, restored);
        }
    }

    private Path userJar(Path connector, String name) throws Exception {
        return Standalone.withJob(Files.copy(connector, directory.resolve(name)));
    }

    /** The statements of one job, which prints each table under the prefix and its name. */
    private String[] copy(String prefix, List<String> tables) {
        List<String> statements = new ArrayList<>();
        StringBuilder set = new StringBuilder("EXECUTE STATEMENT SET BEGIN ");
        for (String table : tables) {
            Map<String, String> options =
                    box.options(
                            "connector", "hana-cdc",
                            "table-name", table,
                            "capture.mode", MODES.get(table),
                            "scan.partition.num", "4",
                            "heartbeat.interval", "1 s");
            statements.add(
                    "CREATE TABLE %s (ID INT, V STRING, N BIGINT, PRIMARY KEY (ID) NOT ENFORCED) WITH (%s)"
                            .formatted(table, Sandbox.with(options)));
            statements.add(
                    """
                    CREATE TABLE %s_COPY (ID INT, V STRING, N BIGINT)
                    WITH ('connector' = 'print', 'print-identifier' = '%s%1$s')"""
                            .formatted(table, prefix));
            set.append("INSERT INTO %s_COPY SELECT * FROM %1$s; ".formatted(table));
        }
        statements.add(set + "END");
        return statements.toArray(String[]::new);
    }

    private void awaitCopies(Standalone cluster, String job) {
        for (String table : TABLES) {
            List<String> rows = Rows.of(sql.query("SELECT ID, V, N FROM " + table));
            Awaitility.await()
                    .atMost(Flink.PATIENCE)
                    .failFast(() -> cluster.requireNoFailure(job))
                    .untilAsserted(() -> Rows.requireEqual(cluster.printed("sink" + table), rows));
        }
    }

    private long format() {
        return sql.number("SELECT FORMAT_VERSION FROM %s.HEAD".formatted(box.captureSchema));
    }
}
