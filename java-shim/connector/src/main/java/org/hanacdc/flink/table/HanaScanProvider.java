package org.hanacdc.flink.table;

import java.util.List;
import java.util.Optional;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.connector.ParallelismProvider;
import org.apache.flink.table.connector.ProviderContext;
import org.apache.flink.table.connector.source.DataStreamScanProvider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;
import org.hanacdc.flink.bridge.Spec;
import org.hanacdc.flink.source.HanaSource;

/** Adds the source to the job. A plain {@code SourceProvider} could not pass the watermarks on. */
final class HanaScanProvider implements DataStreamScanProvider, ParallelismProvider {
    /** From Flink 1.19 on the planner asks, and adds the shuffle that keeps a key's order. */
    private static final boolean PLANNER_SETS_PARALLELISM =
            ParallelismProvider.class.isAssignableFrom(DataStreamScanProvider.class);

    private final DeclaredTable table;
    private final Spec spec;
    private final RowType type;
    private final List<Metadata> metadata;

    /** Null if the table declares none. */
    private final WatermarkStrategy<RowData> watermarks;

    HanaScanProvider(
            DeclaredTable table,
            Spec spec,
            RowType type,
            List<Metadata> metadata,
            WatermarkStrategy<RowData> watermarks) {
        this.metadata = metadata;
        this.table = table;
        this.spec = spec;
        this.type = type;
        this.watermarks = watermarks;
    }

    @Override
    public DataStream<RowData> produceDataStream(
            ProviderContext context, StreamExecutionEnvironment env) {
        boolean checkpoints = env.getCheckpointConfig().isCheckpointingEnabled();
        Spec running =
                spec.with("checkpointing", checkpoints)
                        .with("runsOnce", !checkpoints && !table.isRestarted());
        HanaSource<RowData> source = HanaSource.ofRows(running, table.bounded, type);
        table.requireStrategyFor(metadata);
        WatermarkStrategy<RowData> strategy =
                watermarks == null ? WatermarkStrategy.noWatermarks() : source.share(watermarks);
        DataStreamSource<RowData> stream = env.fromSource(source, strategy, table.name);
        context.generateUid("hana").ifPresent(stream::uid);
        if (!PLANNER_SETS_PARALLELISM && getParallelism().isPresent()) {
            int parallelism = getParallelism().get();
            if (parallelism != env.getParallelism()
                    && !table.changelogMode().containsOnly(RowKind.INSERT)) {
                throw new ValidationException(
                        "'scan.parallelism' on a changelog needs Flink 1.19 or newer. Remove it from"
                                + " table "
                                + table.name
                                + ", and SET 'parallelism.default' instead.");
            }
            stream.setParallelism(parallelism);
        }
        return stream;
    }

    @Override
    public Optional<Integer> getParallelism() {
        return table.parallelism();
    }

    @Override
    public boolean isBounded() {
        return table.bounded;
    }
}
