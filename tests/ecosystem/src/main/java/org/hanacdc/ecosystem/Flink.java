package org.hanacdc.ecosystem;

import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.JobStatus;
import org.apache.flink.cdc.cli.parser.YamlPipelineDefinitionParser;
import org.apache.flink.cdc.composer.flink.FlinkPipelineComposer;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.client.JobStatusMessage;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.awaitility.Awaitility;
import org.awaitility.core.ThrowingRunnable;
import org.hanacdc.examples.SqlScript;

/** A cluster in this JVM that takes one job at a time over REST, as Flink's clients submit it. */
final class Flink {
    static final boolean IS_FULL = System.getenv("HANA_CDC_FULL") != null;
    static final Duration PATIENCE = Duration.ofMinutes(IS_FULL ? 5 : 2);

    private final MiniCluster cluster;
    private final Map<String, String> client = new HashMap<>();
    private final Path directory;
    private JobID job;
    private int taskManager;

    Flink(Path directory) throws Exception {
        this.directory = directory;
        Map<String, String> config = new HashMap<>();
        config.put("rest.bind-port", "0");
        config.put("taskmanager.memory.managed.size", "256m");
        // Jobs must share these classes with us: MemorySink's tables are static, and Iceberg
        // is on our class path as well as in its sink's jar.
        config.put(
                "classloader.parent-first-patterns.additional",
                "org.hanacdc.ecosystem.;org.apache.iceberg.");
        config.put("classloader.check-leaked-classloader", "false");
        for (String key :
                List.of(
                        "rest.address",
                        "rest.bind-address",
                        "jobmanager.bind-host",
                        "taskmanager.bind-host")) {
            config.put(key, "127.0.0.1");
        }
        cluster =
                new MiniCluster(
                        new MiniClusterConfiguration.Builder()
                                .setConfiguration(Configuration.fromMap(config))
                                .setNumSlotsPerTaskManager(4)
                                .build());
        cluster.start();
        URI rest = cluster.getRestAddress().get();
        client.put("execution.target", "remote");
        client.put("rest.address", "127.0.0.1");
        client.put("rest.port", Integer.toString(rest.getPort()));
        client.put("execution.checkpointing.interval", "500 ms");
        client.put("execution.checkpointing.dir", directory.resolve("state").toUri().toString());
        client.put("restart-strategy.type", "fixed-delay");
        // A failover in the midst of a change of columns costs a second restart.
        client.put("restart-strategy.fixed-delay.attempts", IS_FULL ? "100" : "30");
        client.put("restart-strategy.fixed-delay.delay", "500 ms");
    }

    static boolean hasCdc35() {
        return Flink.class.getResource("/org/apache/flink/cdc/common/data/DateData.class") != null;
    }

    /** Runs a script up to its one INSERT, which goes on running. */
    void startSql(String script) throws Exception {
        StringBuilder settings = new StringBuilder();
        client.forEach((key, value) -> settings.append("SET '%s' = '%s';".formatted(key, value)));
        start(
                () -> {
                    SqlScript.run(settings + script);
                    return null;
                });
    }

    /** Starts a Flink CDC pipeline, from a savepoint unless that is null. */
    void startPipeline(String yaml, String savepoint) throws Exception {
        Configuration config = Configuration.fromMap(client);
        if (!hasCdc35()) {
            // Flink CDC 3.2 deadlocks when it aligns a checkpoint while two readers announce
            // tables.
            config.setString("execution.checkpointing.mode", "AT_LEAST_ONCE");
        }
        if (savepoint != null) {
            config.setString("execution.state-recovery.path", savepoint);
        }
        var pipeline =
                new YamlPipelineDefinitionParser()
                        .parse(yaml, new org.apache.flink.cdc.common.configuration.Configuration());
        start(FlinkPipelineComposer.ofRemoteCluster(config, List.of()).compose(pipeline)::execute);
    }

    private void start(Callable<?> submit) throws Exception {
        List<JobID> earlier = jobs();
        FutureTask<?> submission = new FutureTask<>(submit);
        Thread thread = new Thread(submission, "client");
        thread.setDaemon(true);
        thread.start();
        Awaitility.await()
                .atMost(PATIENCE)
                .until(() -> submission.isDone() || jobs().size() > earlier.size());
        if (submission.isDone()) {
            submission.get();
        }
        job = jobs().stream().filter(id -> !earlier.contains(id)).findAny().orElseThrow();
    }

    private List<JobID> jobs() throws Exception {
        return cluster.listJobs().get().stream().map(JobStatusMessage::getJobId).toList();
    }

    AccessExecutionGraph graph() throws Exception {
        return cluster.getExecutionGraph(job).get();
    }

    /** Waits until an assertion holds, and gives up at once if the job fails. */
    void await(ThrowingRunnable assertion) {
        Awaitility.await()
                .pollInSameThread()
                .pollInterval(Duration.ofMillis(250))
                .atMost(PATIENCE)
                .failFast(this::failed)
                .untilAsserted(assertion);
    }

    private boolean failed() throws Exception {
        AccessExecutionGraph graph = graph();
        if (graph.getState() == JobStatus.FAILED) {
            throw new IllegalStateException(graph.getFailureInfo().getExceptionAsString());
        }
        return false;
    }

    /** Waits for a checkpoint that began after this call. */
    void awaitCheckpoint() {
        long now = System.currentTimeMillis();
        await(
                () -> {
                    var stats = graph().getCheckpointStatsSnapshot();
                    var last =
                            stats == null
                                    ? null
                                    : stats.getHistory().getLatestCompletedCheckpoint();
                    if (last == null || last.getTriggerTimestamp() <= now) {
                        throw new AssertionError("No checkpoint has completed.");
                    }
                });
    }

    /** Replaces the TaskManager, and waits until the job has recovered. */
    void failOver() throws Exception {
        cluster.terminateTaskManager(taskManager++).get();
        cluster.startTaskManager();
        awaitCheckpoint();
    }

    /** How often the job was restored from a checkpoint or a savepoint. */
    long restores() throws Exception {
        return graph().getCheckpointStatsSnapshot().getCounts().getNumberOfRestoredCheckpoints();
    }

    String stopWithSavepoint() throws Exception {
        String target = directory.resolve("savepoints").toUri().toString();
        String path =
                cluster.stopWithSavepoint(job, target, false, SavepointFormatType.CANONICAL).get();
        cluster.requestJobResult(job).get();
        return path;
    }

    void close() throws Exception {
        cluster.close();
    }
}
