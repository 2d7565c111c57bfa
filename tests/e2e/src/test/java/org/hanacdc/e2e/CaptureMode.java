package org.hanacdc.e2e;

import java.util.Locale;
import java.util.Map;
import org.hanacdc.testing.Sandbox;
import org.hanacdc.testing.Writers;

/** Each {@code capture.mode}, set up for a table that {@code Writers.createTable} made. */
enum CaptureMode {
    ROWS,
    KEYS,
    COMPARE,
    TIMESTAMP;

    boolean givesUpserts() {
        return this == KEYS || this == TIMESTAMP;
    }

    boolean hasTriggers() {
        return this == ROWS || this == KEYS;
    }

    /** A source's options, and name, value, name, value. */
    Map<String, String> options(Sandbox box, String... more) {
        Map<String, String> options = box.options(more);
        options.put("poll.interval", this == COMPARE ? "200 ms" : "50 ms");
        options.put("capture.audit-interval", "1 ms");
        options.put("capture.mode", name().toLowerCase(Locale.ROOT));
        if (this == TIMESTAMP) {
            options.remove("capture.schema");
            options.put("capture.timestamp-column", "CHANGED");
            options.put("capture.timestamp-zone", "utc");
            options.put("capture.timestamp-margin", "1 s");
            options.put("capture.deletes", "flag");
            options.put("capture.deletes.column", "DELETED");
            options.put("capture.deletes.value", "X");
        }
        return options;
    }

    Map<String, String> sqlOptions(Sandbox box, String table) {
        return options(box, "connector", "hana-cdc", "table-name", table);
    }

    Writers.Style writerStyle() {
        return this == TIMESTAMP ? Writers.Style.STAMPED : Writers.Style.ANYTHING;
    }

    /** The statement that deletes a row so that this mode sees it. */
    String delete(String table, int id) {
        return this == TIMESTAMP
                ? "UPDATE %s SET DELETED = 'X', CHANGED = CURRENT_UTCTIMESTAMP WHERE ID = %d"
                        .formatted(table, id)
                : "DELETE FROM %s WHERE ID = %d".formatted(table, id);
    }
}
