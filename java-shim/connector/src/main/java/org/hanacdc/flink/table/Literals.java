package org.hanacdc.flink.table;

import java.math.BigDecimal;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.format.DateTimeFormatter;
import org.apache.flink.util.StringUtils;

/** Values as the spec writes them. */
final class Literals {
    private Literals() {}

    /** Takes the default Java class of a Flink type. */
    static String text(Object value) {
        if (value instanceof byte[]) {
            return StringUtils.byteToHexString((byte[]) value);
        }
        if (value instanceof Number) {
            return new BigDecimal(value.toString()).toPlainString();
        }
        // Their toString() leaves out zero seconds.
        if (value instanceof LocalDateTime) {
            return DateTimeFormatter.ISO_LOCAL_DATE_TIME.format((LocalDateTime) value);
        }
        if (value instanceof LocalTime) {
            return DateTimeFormatter.ISO_LOCAL_TIME.format((LocalTime) value);
        }
        return value.toString();
    }

    /** NULL equals nothing, and HANA holds no NaN or infinity. */
    static boolean canMatch(Object value) {
        return value instanceof Number
                ? Double.isFinite(((Number) value).doubleValue())
                : value != null;
    }
}
