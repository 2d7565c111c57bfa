package org.hanacdc.ecosystem;

import java.net.URL;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.connector.testframe.environment.MiniClusterTestEnvironment;
import org.apache.flink.connector.testframe.external.ExternalContextFactory;
import org.apache.flink.connector.testframe.external.ExternalSystemSplitDataWriter;
import org.apache.flink.connector.testframe.external.source.DataStreamSourceExternalContext;
import org.apache.flink.connector.testframe.external.source.TestingSourceSettings;
import org.apache.flink.connector.testframe.junit.annotations.TestContext;
import org.apache.flink.connector.testframe.junit.annotations.TestEnv;
import org.apache.flink.connector.testframe.junit.annotations.TestSemantics;
import org.apache.flink.connector.testframe.testsuites.SourceTestSuiteBase;
import org.apache.flink.core.execution.CheckpointingMode;
import org.apache.flink.util.Collector;
import org.hanacdc.flink.source.HanaChange;
import org.hanacdc.flink.source.HanaDeserializer;
import org.hanacdc.flink.source.HanaSource;
import org.hanacdc.testing.Sandbox;
import org.junit.jupiter.api.Tag;

/** Flink's own suite for sources. Each of its splits is a table, and so one lane. */
@Tag("slow")
class SourceSuiteIT extends SourceTestSuiteBase<String> {
    @TestEnv MiniClusterTestEnvironment flink = new MiniClusterTestEnvironment();
    @TestSemantics CheckpointingMode[] semantics = {CheckpointingMode.EXACTLY_ONCE};
    @TestContext ExternalContextFactory<Tables> tables = test -> new Tables();

    static final class Tables implements DataStreamSourceExternalContext<String> {
        private final Sandbox box = new Sandbox();
        private int tables;
        private int rows;

        @Override
        public Source<String, ?, ?> createSource(TestingSourceSettings settings) {
            boolean bounded = settings.getBoundedness() == Boundedness.BOUNDED;
            return HanaSource.builder()
                    .options(box.options("scan.startup.mode", bounded ? "snapshot" : "initial"))
                    .tableList("T\\.*")
                    .deserializer(new Text())
                    .build();
        }

        @Override
        public ExternalSystemSplitDataWriter<String> createSourceSplitDataWriter(
                TestingSourceSettings settings) {
            String table = "T" + tables++;
            box.sql.execute(
                    "CREATE COLUMN TABLE %s (ID INT PRIMARY KEY, V NVARCHAR(40))".formatted(table));
            return new ExternalSystemSplitDataWriter<>() {
                @Override
                public void writeRecords(List<String> records) {
                    for (String value : records) {
                        box.sql.execute(
                                "INSERT INTO %s VALUES (%d, '%s')".formatted(table, rows++, value));
                    }
                }

                @Override
                public void close() {}
            };
        }

        @Override
        public List<String> generateTestData(TestingSourceSettings settings, int split, long seed) {
            return IntStream.range(0, 100).mapToObj(i -> split + " " + seed + " " + i).toList();
        }

        @Override
        public TypeInformation<String> getProducedType() {
            return Types.STRING;
        }

        @Override
        public List<URL> getConnectorJarPaths() {
            return List.of();
        }

        @Override
        public void close() {
            box.close();
        }
    }

    private static final class Text implements HanaDeserializer<String> {
        private static final long serialVersionUID = 1L;

        @Override
        public void deserialize(HanaChange change, Collector<String> out) {
            out.collect(change.after().getString(1).toString());
        }

        @Override
        public TypeInformation<String> getProducedType() {
            return Types.STRING;
        }
    }
}
