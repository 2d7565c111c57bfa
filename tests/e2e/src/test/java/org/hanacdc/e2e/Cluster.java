package org.hanacdc.e2e;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.highavailability.nonha.embedded.HaLeadershipControl;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;

/** A Flink cluster inside the test's JVM, with one TaskManager. */
final class Cluster implements AutoCloseable {
    private static Cluster shared;

    final MiniCluster flink;

    Cluster(Map<String, String> settings) throws Exception {
        Map<String, String> all = new HashMap<>(settings);
        all.put("rest.bind-address", "127.0.0.1");
        all.put("jobmanager.bind-host", "127.0.0.1");
        all.put("taskmanager.bind-host", "127.0.0.1");
        all.put("taskmanager.memory.network.min", "256 mb");
        all.put("taskmanager.memory.network.max", "256 mb");
        all.put("taskmanager.memory.managed.size", "4 gb");
        flink =
                new MiniCluster(
                        new MiniClusterConfiguration.Builder()
                                .setConfiguration(Configuration.fromMap(all))
                                .withRandomPorts()
                                .setNumSlotsPerTaskManager(32)
                                .setHaServices(MiniCluster.HaServices.WITH_LEADERSHIP_CONTROL)
                                .build());
        flink.start();
    }

    static synchronized Cluster shared() throws Exception {
        if (shared == null) {
            shared = new Cluster(Map.of());
        }
        return shared;
    }

    Job submit(JobGraph graph, Output output) throws Exception {
        flink.submitJob(graph).get();
        return new Job(flink, graph.getJobID(), output);
    }

    void failOverJobManager(Job job) {
        HaLeadershipControl leaders = flink.getHaLeadershipControl().orElseThrow();
        leaders.revokeJobMasterLeadership(job.id).join();
        leaders.grantJobMasterLeadership(job.id).join();
    }

    @Override
    public void close() {
        flink.closeAsync().join();
    }
}
