package org.hanacdc.flink.table;

/** {@code 'connector' = 'hana'}: a bounded scan, which installs nothing. */
public final class HanaScanTableFactory extends HanaTableFactory {
    public HanaScanTableFactory() {
        super("hana", true);
    }
}
