package org.hanacdc.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.hanacdc.testing.Sandbox;
import org.hanacdc.testing.Session;
import org.junit.jupiter.api.AfterEach;

/** Gives each test a sandbox on the shared server. Its table is T, in HANA and in Flink. */
abstract class Sandboxed {
    static final String SMALL = "ID INT, V STRING, PRIMARY KEY (ID) NOT ENFORCED";

    /** The columns of {@code Writers.createTable} that jobs read. */
    static final String WRITTEN = "ID INT, V STRING, N BIGINT, PRIMARY KEY (ID) NOT ENFORCED";

    static final String ALL = "SELECT * FROM T";
    static final String LOOKUP =
            "SELECT V FROM (SELECT 1 AS K, PROCTIME() AS P) AS S JOIN T FOR SYSTEM_TIME AS OF S.P ON S.K = T.ID";

    final Sandbox box = new Sandbox();
    final Session sql = box.sql;

    @AfterEach
    void closeSandbox() {
        box.close();
    }

    /** T(ID, V) with the rows (1, 'v1') and up. */
    void createSmallTable(int rows) {
        createSmallTable("T", rows);
    }

    void createSmallTable(String name, int rows) {
        sql.execute("CREATE COLUMN TABLE %s (ID INT PRIMARY KEY, V NVARCHAR(20))".formatted(name));
        if (rows > 0) {
            sql.execute(
                    "INSERT INTO %s SELECT GENERATED_PERIOD_START, 'v' || GENERATED_PERIOD_START FROM SERIES_GENERATE_INTEGER(1, 1, %d)"
                            .formatted(name, rows + 1));
        }
    }

    /** The options of a capture of T, and name, value, name, value. */
    Map<String, String> capture(String... more) {
        return options(more, "connector", "hana-cdc", "table-name", "T", "poll.interval", "50 ms");
    }

    Map<String, String> scan(String... more) {
        return options(more, "connector", "hana", "table-name", "T", "capture.schema", null);
    }

    private Map<String, String> options(String[] more, String... defaults) {
        return box.options(
                Stream.concat(Stream.of(defaults), Stream.of(more)).toArray(String[]::new));
    }

    static Launch launch(String columns, Map<String, String> options) {
        return new Launch().table("T", columns, options);
    }

    /** Waits until the job's changelog builds exactly the rows that the query gives in HANA. */
    void awaitReplica(Job job, UnaryOperator<List<String>> replica, String query) {
        List<String> expected = box.rows(query);
        job.untilAsserted(() -> assertSameRows(replica.apply(job.output.lines()), expected));
    }

    /**
     * For large tables: quick, and shows only the difference. {@code expected} has no row twice.
     */
    static void assertSameRows(List<String> actual, List<String> expected) {
        Set<String> missing = new HashSet<>(expected);
        List<String> extra = new ArrayList<>();
        for (String row : actual) {
            if (!missing.remove(row)) {
                extra.add(row);
            }
        }
        assertThat(missing.size() + extra.size())
                .as(
                        "%d rows missing %s, %d extra %s",
                        missing.size(),
                        missing.stream().limit(5).toList(),
                        extra.size(),
                        extra.stream().limit(5).toList())
                .isZero();
    }

    /** How many tables the capture schema holds, and triggers the sandbox's tables have. */
    long installedObjects() {
        return sql.number(
                        "SELECT COUNT(*) FROM SYS.TABLES WHERE SCHEMA_NAME = '%s'"
                                .formatted(box.captureSchema))
                + triggers();
    }

    long triggers() {
        return sql.number(
                "SELECT COUNT(*) FROM SYS.TRIGGERS WHERE SUBJECT_TABLE_SCHEMA = '%s'"
                        .formatted(box.schema));
    }
}
