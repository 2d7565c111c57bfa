package org.hanacdc.ecosystem;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.InputStream;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.awaitility.Awaitility;
import org.hanacdc.flink.source.HanaSource;
import org.hanacdc.testing.Writers;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.ValueSource;

/** The shipped jar on standalone clusters, with its catalog and its functions. */
@Tag("slow")
@ParameterizedClass(name = "Flink {0}")
@ValueSource(strings = {"1.18.1", "1.20.5", "2.3.0"})
class ClustersIT extends Sandboxed {
    @Parameter String version;
    private Path connector;

    @BeforeEach
    void prepare() throws Exception {
        Writers.createTable(sql, "T", ROWS);
        Path built =
                Path.of(
                        HanaSource.class
                                .getProtectionDomain()
                                .getCodeSource()
                                .getLocation()
                                .toURI());
        assertThat(built.getFileName().toString()).startsWith("flink-connector-hana-cdc-");
        connector = Files.copy(built, directory.resolve("connector.jar"));
    }

    @Test
    void runsFromLib() throws Exception {
        try (Standalone cluster = new Standalone(version, directory, List.of(connector))) {
            cluster.start();
            follow(cluster, withJob(directory.resolve("job.jar")), "only");
        }
    }

    /** Each submission has class loaders of its own, and so needs its own copy of the library. */
    @Test
    void runsTwiceAsAUserJar() throws Exception {
        try (Standalone cluster = new Standalone(version, directory, List.of())) {
            cluster.start();
            follow(cluster, withJob(connector), "first");
            follow(cluster, connector, "second");
        }
    }

    private static Path withJob(Path jar) throws Exception {
        String name = "/" + ClusterJob.class.getName().replace('.', '/') + ".class";
        try (FileSystem zip = FileSystems.newFileSystem(jar, Map.of("create", "true"));
                InputStream job = ClusterJob.class.getResourceAsStream(name)) {
            Files.createDirectories(zip.getPath(name).getParent());
            Files.copy(job, zip.getPath(name));
        }
        return jar;
    }

    private void follow(Standalone cluster, Path jar, String name) throws Exception {
        String job =
                cluster.submit(
                        jar,
                        catalog("connector", "hana-cdc", "scan.partition.num", "4"),
                        "LOAD MODULE sap",
                        """
                        CREATE TABLE console (ID INT, V STRING, N DECIMAL(38, 5), CHANGED TIMESTAMP(7))
                        WITH ('connector' = 'print', 'print-identifier' = '%s')"""
                                .formatted(name),
                        "INSERT INTO console SELECT ID, V, SAP_AMOUNT(N, 0), CHANGED FROM hana.%s.T"
                                .formatted(box.schema));
        try (Writers writers = new Writers(box, "T", ROWS, 6, Writers.Style.ANYTHING)) {
            Awaitility.await()
                    .atMost(Flink.PATIENCE)
                    .until(
                            () -> {
                                cluster.requireNoFailure(job);
                                return writers.commits() > 100
                                        && changes(cluster, name)
                                                .results()
                                                .anyMatch(change -> change.group(1).equals("-U"));
                            });
        }
        List<String> table = Rows.of(sql.query("SELECT ID, V, N * 100, CHANGED FROM T"));
        Awaitility.await()
                .atMost(Flink.PATIENCE)
                .untilAsserted(() -> Rows.requireEqual(printed(cluster, name), table));
        cluster.awaitReply("/jobs/" + job + "/checkpoints", "\"completed\":[1-9]");
        cluster.requireNoFailure(job);
        cluster.cancel(job);
    }

    private static Matcher changes(Standalone cluster, String name) throws Exception {
        return Pattern.compile(name + ":\\d> ([+-][IUD])\\[(.*)]\n")
                .matcher(cluster.output("taskmanager"));
    }

    private static List<String> printed(Standalone cluster, String name) throws Exception {
        Replica table = new Replica();
        for (Matcher change = changes(cluster, name); change.find(); ) {
            List<String> row = List.of(change.group(2).split(", ", -1));
            if (change.group(1).startsWith("+")) {
                table.insert(row);
            } else {
                table.retract(row);
            }
        }
        return table.rows();
    }
}
