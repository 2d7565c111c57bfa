package org.hanacdc.examples.datastream;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.RowData;
import org.apache.flink.util.Collector;
import org.hanacdc.flink.source.HanaChange;
import org.hanacdc.flink.source.HanaDeserializer;
import org.hanacdc.flink.source.HanaSource;
import org.hanacdc.flink.source.StartupOptions;

/** Prints each order's status, and each change of it. Arguments: HANA's host and port. */
public final class OrdersJob {
    private OrdersJob() {}

    public static void main(String[] args) throws Exception {
        HanaSource<String> source =
                HanaSource.builder()
                        .hostname(args[0])
                        .port(Integer.parseInt(args[1]))
                        .username("CDC_USER")
                        .option("password.env", "HANA_PASSWORD")
                        .tableList("SAPHANA.ORDER_HEADER")
                        .startupOptions(StartupOptions.initial())
                        .deserializer(new StatusChanges())
                        .build();

        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        env.setParallelism(1);
        env.enableCheckpointing(10_000);
        env.fromSource(source, WatermarkStrategy.noWatermarks(), "orders").uid("orders").print();
        env.execute("Order status changes");
    }

    private static final class StatusChanges implements HanaDeserializer<String> {
        private static final long serialVersionUID = 1L;

        @Override
        public void deserialize(HanaChange change, Collector<String> out) {
            int id = change.table().rowType().getFieldIndex("ORDER_ID");
            int status = change.table().rowType().getFieldIndex("STATUS");
            String before = text(change.before(), status);
            String after = text(change.after(), status);
            if (!before.equals(after)) {
                RowData order = change.after() == null ? change.before() : change.after();
                out.collect("order " + order.getInt(id) + ": " + before + " -> " + after);
            }
        }

        private static String text(RowData row, int column) {
            return row == null || row.isNullAt(column) ? "none" : row.getString(column).toString();
        }

        @Override
        public TypeInformation<String> getProducedType() {
            return Types.STRING;
        }
    }
}
