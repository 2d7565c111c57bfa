package org.hanacdc.ecosystem;

import java.math.BigDecimal;
import java.time.LocalDateTime;
import java.time.temporal.ChronoUnit;
import java.util.Collection;
import java.util.List;
import java.util.TreeSet;
import java.util.regex.Pattern;

/** Rows as sorted text, in one spelling whichever system they were read from. */
final class Rows {
    private static final Pattern TIMESTAMP = Pattern.compile("\\d{4}-\\d\\d-\\d\\d[ T][\\d:.]+");
    private static final Pattern NUMBER = Pattern.compile("-?(0|[1-9]\\d*)(\\.\\d+)?(E[+-]?\\d+)?");

    private Rows() {}

    static List<String> of(Collection<? extends List<?>> rows) {
        return rows.stream()
                .map(row -> row.stream().map(Rows::spell).toList().toString())
                .sorted()
                .toList();
    }

    /** Fails with the first few rows that only one side has. */
    static void requireEqual(List<String> sink, List<String> table) {
        if (!sink.equals(table)) {
            throw new AssertionError(
                    "The sink has %d rows and HANA %d. Only in the sink: %s. Only in HANA: %s."
                            .formatted(
                                    sink.size(),
                                    table.size(),
                                    only(sink, table),
                                    only(table, sink)));
        }
    }

    private static List<String> only(List<String> these, List<String> others) {
        TreeSet<String> rest = new TreeSet<>(these);
        others.forEach(rest::remove);
        return rest.stream().limit(5).toList();
    }

    private static String spell(Object value) {
        String text = String.valueOf(value);
        if (TIMESTAMP.matcher(text).matches()) {
            // Iceberg keeps microseconds.
            return LocalDateTime.parse(text.replace(' ', 'T'))
                    .truncatedTo(ChronoUnit.MICROS)
                    .toString();
        }
        return NUMBER.matcher(text).matches()
                ? new BigDecimal(text).stripTrailingZeros().toPlainString()
                : text;
    }
}
