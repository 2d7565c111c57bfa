package org.hanacdc.ecosystem;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A table that is keyed by its first column, and refuses a change that does not fit. */
final class Replica {
    private final Map<Object, List<?>> rows = new HashMap<>();

    void insert(List<?> row) {
        List<?> old = rows.put(row.get(0), row);
        if (old != null) {
            throw new IllegalStateException("Inserted " + row + " over " + old);
        }
    }

    void retract(List<?> row) {
        List<?> old = rows.remove(row.get(0));
        if (!row.equals(old)) {
            throw new IllegalStateException("Retracted " + row + " but had " + old);
        }
    }

    List<String> rows() {
        return Rows.of(rows.values());
    }
}
