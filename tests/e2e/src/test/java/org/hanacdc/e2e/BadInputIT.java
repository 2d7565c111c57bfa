package org.hanacdc.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.Map;
import org.hanacdc.flink.bridge.PermanentHanaException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Each mistake gives one error that says what to do, is not retried, and installs nothing. */
class BadInputIT extends Sandboxed {
    @BeforeEach
    void createTable() {
        createSmallTable(3);
    }

    private void assertRefused(String columns, Map<String, String> options, String... words)
            throws Exception {
        try (Job job = launch(columns, options).restarts().query(ALL)) {
            assertThat(job.failure())
                    .isInstanceOf(PermanentHanaException.class)
                    .hasMessageContainingAll(words)
                    .hasMessageNotContaining(box.password);
            assertThat(job.hasRestarted()).isFalse();
            assertThat(triggers()).isZero();
        }
    }

    @ParameterizedTest
    @CsvSource({
        "scan.startup.mod,       initial,       scan.startup.mode",
        "execution.runtime-mode, batch,         SET",
        "lookup.cach,            PARTIAL,       lookup.cache",
        "scan.startup.mode,      newest,        latest-offset",
        "capture.mode,           key,           keys",
        "split.size,             -5,            -5",
        "poll.interval,          soon,          soon",
        "tablename,              T,             table-name",
    })
    void aBadOption(String option, String value, String hint) throws Exception {
        assertRefused(SMALL, capture(option, value), option, hint);
    }

    @Test
    void twoNamesOfOneOptionThatDisagree() throws Exception {
        assertRefused(
                SMALL,
                capture("split.size", "5", "scan.incremental.snapshot.chunk.size", "6"),
                "split.size",
                "chunk.size");
    }

    @Test
    void aMalformedUrl() throws Exception {
        assertRefused(
                SMALL,
                scan("hostname", null, "port", null, "url", "jdbc:sap:/127.0.0.1:x"),
                "url",
                "jdbc:sap://");
    }

    @Test
    void anUnknownTable() throws Exception {
        assertRefused(SMALL, capture("table-name", "TX"), "TX", box.schema);
    }

    @Test
    void anUnknownColumn() throws Exception {
        assertRefused("ID INT, WX STRING", capture(), "WX", box.schema);
    }

    @Test
    void aTypeThatDoesNotFit() throws Exception {
        assertRefused("ID INT, V DATE", capture(), "V", "DATE", "NVARCHAR");
    }

    @Test
    void aValueThatDoesNotFit() throws Exception {
        sql.execute(
                "CREATE COLUMN TABLE U (ID INT PRIMARY KEY, AMOUNT DECIMAL)",
                "INSERT INTO U VALUES (1, 0.125)");
        assertRefused(
                "ID INT, AMOUNT DECIMAL(10, 2)",
                scan("table-name", "U"),
                "AMOUNT",
                "DECIMAL(10, 2)");
    }

    @Test
    void aTableWithoutAKey() throws Exception {
        sql.execute("CREATE COLUMN TABLE U (ID INT, V NVARCHAR(20))");
        assertRefused(SMALL, capture("table-name", "U"), box.schema, "primary key");
    }

    @Test
    void aMissingCaptureSchema() throws Exception {
        assertRefused(
                SMALL,
                capture("capture.schema", box.schema + "_NONE"),
                "CREATE SCHEMA",
                box.schema + "_NONE");
    }

    @Test
    @StandInOnly
    void aMissingPrivilege() throws Exception {
        sql.execute("REVOKE TRIGGER ON SCHEMA %s FROM %s".formatted(box.schema, box.user));
        assertRefused(SMALL, capture(), "GRANT", "TRIGGER", box.user);
    }

    @Test
    void anUnknownPartitionColumn() throws Exception {
        assertRefused(
                SMALL,
                scan("scan.partition.column", "WX", "scan.partition.num", "2"),
                "scan.partition.column",
                "WX");
    }

    @Test
    void aBoundThatIsNoValueOfItsColumn() throws Exception {
        assertRefused(
                SMALL,
                scan(
                        "scan.partition.column",
                        "ID",
                        "scan.partition.num",
                        "2",
                        "scan.partition.lower-bound",
                        "2018-01-01",
                        "scan.partition.upper-bound",
                        "9"),
                "scan.partition.lower-bound");
    }

    @Test
    void timestampCaptureWithoutAWordOnDeletes() throws Exception {
        assertRefused(
                SMALL,
                capture("capture.mode", "timestamp", "capture.timestamp-column", "CHANGED"),
                "capture.deletes",
                "none",
                "flag",
                "ignore");
    }

    @Test
    void aRefusedConnection() throws Exception {
        // A port of our own that is bound, and on which nothing listens.
        try (Socket unused = new Socket()) {
            unused.bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
            String port = Integer.toString(unused.getLocalPort());
            try (Job job =
                    launch(
                                    SMALL,
                                    capture(
                                            "url",
                                            null,
                                            "hostname",
                                            "127.0.0.1",
                                            "port",
                                            port,
                                            "connect.max-retries",
                                            "1"))
                            .query(ALL)) {
                assertThat(job.failure()).hasMessageContainingAll("127.0.0.1:" + port, "refused");
            }
        }
    }
}
