package org.hanacdc.bench;

import java.time.LocalDate;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.streaming.api.functions.sink.SinkFunction;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkFunctionProvider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.RowType;

/** Takes a full changelog, and counts its records. It discards them unless asked to print them. */
public final class CountingSink implements DynamicTableSinkFactory {
    private static final ConfigOption<Boolean> PRINT =
            ConfigOptions.key("print").booleanType().defaultValue(false);

    /** One for each writer, so that counting needs no locked instruction. */
    private static final List<AtomicLong> COUNTS = new CopyOnWriteArrayList<>();

    static long records() {
        long sum = 0;
        for (AtomicLong count : COUNTS) {
            sum += count.get();
        }
        return sum;
    }

    static void reset() {
        COUNTS.clear();
    }

    @Override
    public String factoryIdentifier() {
        return "counting";
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Set.of();
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Set.of(PRINT);
    }

    @Override
    public DynamicTableSink createDynamicTableSink(Context context) {
        return new Counting(
                (RowType) context.getPhysicalRowDataType().getLogicalType(),
                Boolean.parseBoolean(context.getCatalogTable().getOptions().get(PRINT.key())));
    }

    /** Unlike the newer sinks, a function chains to the peers' older sources too. */
    @SuppressWarnings("deprecation")
    private static final class Counting implements DynamicTableSink, SinkFunction<RowData> {
        private static final long serialVersionUID = 1L;

        private final RowType type;
        private final boolean print;
        private AtomicLong count;

        Counting(RowType type, boolean print) {
            this.type = type;
            this.print = print;
        }

        @Override
        public ChangelogMode getChangelogMode(ChangelogMode requested) {
            return requested;
        }

        @Override
        public SinkRuntimeProvider getSinkRuntimeProvider(DynamicTableSink.Context context) {
            return SinkFunctionProvider.of(this);
        }

        @Override
        public DynamicTableSink copy() {
            return this;
        }

        @Override
        public String asSummaryString() {
            return "counting";
        }

        @Override
        public void invoke(RowData row) {
            if (count == null) {
                count = new AtomicLong();
                COUNTS.add(count);
            }
            if (print) {
                System.out.println(line(row));
            }
            count.setRelease(count.getPlain() + 1);
        }

        private String line(RowData row) {
            StringBuilder line = new StringBuilder(row.getRowKind().shortString());
            for (int at = 0; at < type.getFieldCount(); at++) {
                LogicalType column = type.getTypeAt(at);
                Object value = RowData.createFieldGetter(column, at).getFieldOrNull(row);
                if (value instanceof Integer day && column.is(LogicalTypeRoot.DATE)) {
                    value = LocalDate.ofEpochDay(day);
                }
                line.append('\t').append(value == null ? "NULL" : value);
            }
            return line.toString();
        }
    }
}
