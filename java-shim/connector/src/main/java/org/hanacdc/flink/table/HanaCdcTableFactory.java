package org.hanacdc.flink.table;

/** {@code 'connector' = 'hana-cdc'}: a table's rows, then its changes. */
public final class HanaCdcTableFactory extends HanaTableFactory {
    public HanaCdcTableFactory() {
        super("hana-cdc", false);
    }
}
