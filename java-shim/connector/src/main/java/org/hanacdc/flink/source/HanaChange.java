package org.hanacdc.flink.source;

import org.apache.flink.table.data.RowData;

/** One snapshot row or one committed change. Its images have the table's {@code rowType()}. */
public final class HanaChange {
    /** What happened to the row. A snapshot row is an insert, and a key change is two changes. */
    public enum Operation {
        INSERT,
        UPDATE,
        DELETE
    }

    static final int ARITY = 4;
    private static final int OP_TYPE = 0;
    private static final int BEFORE = 1;
    private static final int AFTER = 2;
    private static final int OP_TS = 3;

    private final HanaTable table;
    private final RowData event;
    private final boolean snapshot;

    HanaChange(HanaTable table, RowData event, boolean snapshot) {
        this.table = table;
        this.event = event;
        this.snapshot = snapshot;
    }

    /** The same object for all of a table's changes in one reader. */
    public HanaTable table() {
        return table;
    }

    public Operation operation() {
        switch (event.getString(OP_TYPE).toBytes()[0]) {
            case 'I':
                return Operation.INSERT;
            case 'U':
                return Operation.UPDATE;
            default:
                return Operation.DELETE;
        }
    }

    public boolean isSnapshot() {
        return snapshot;
    }

    /** Null for an insert, and for an update unless {@code capture.mode} is {@code rows}. */
    public RowData before() {
        return image(BEFORE);
    }

    /** Null for a delete. */
    public RowData after() {
        return image(AFTER);
    }

    /** When the change was made, in milliseconds since 1970; 0 for a snapshot row. */
    public long timestampMillis() {
        return event.getTimestamp(OP_TS, 3).getMillisecond();
    }

    private RowData image(int field) {
        return event.isNullAt(field) ? null : event.getRow(field, table.rowType().getFieldCount());
    }
}
