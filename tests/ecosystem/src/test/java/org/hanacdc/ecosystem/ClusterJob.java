package org.hanacdc.ecosystem;

import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/** The job that {@link ClustersIT} submits to every Flink: each argument is a statement. */
public final class ClusterJob {
    private ClusterJob() {}

    public static void main(String[] statements) {
        TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
        for (String statement : statements) {
            tables.executeSql(statement);
        }
    }
}
