package org.hanacdc.flink.functions;

import java.math.BigDecimal;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZoneOffset;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.InputGroup;
import org.apache.flink.table.functions.ScalarFunction;

/** ABAP's dates and times as Flink's. An unset value is NULL; an impossible one is an error. */
public final class SapDates {
    private static final String END_OF_DAY = "240000";

    private SapDates() {}

    /** A conversion that fails on an invalid value or, if lenient, gives NULL for it. */
    public abstract static class Conversion extends ScalarFunction {
        private static final long serialVersionUID = 1L;

        private final boolean lenient;

        Conversion(boolean lenient) {
            this.lenient = lenient;
        }

        /** Takes no cause, since that would quote the row's value. */
        void refuse(String name, String expected) {
            if (!lenient) {
                throw new IllegalArgumentException(
                        String.format(
                                "%s got a value that is not %s. TRY_%s gives NULL for such values,"
                                        + " which also finds their rows.",
                                name, expected, name));
            }
        }
    }

    /** {@code SAP_DATE(dats)}. */
    public static final class ToDate extends Conversion {
        private static final long serialVersionUID = 1L;

        ToDate(boolean lenient) {
            super(lenient);
        }

        public LocalDate eval(String dats) {
            try {
                return date(dats);
            } catch (DateTimeException | ArithmeticException | NumberFormatException e) {
                refuse("SAP_DATE", "a date as YYYYMMDD");
                return null;
            }
        }
    }

    /** {@code SAP_TIME(tims)}. */
    public static final class ToTime extends Conversion {
        private static final long serialVersionUID = 1L;

        ToTime(boolean lenient) {
            super(lenient);
        }

        public @DataTypeHint("TIME(0)") LocalTime eval(String tims) {
            try {
                return time(tims);
            } catch (DateTimeException | ArithmeticException | NumberFormatException e) {
                refuse("SAP_TIME", "a time from 000000 to 240000");
                return null;
            }
        }
    }

    /** {@code SAP_TIMESTAMP(dats, tims)}. */
    public static final class ToTimestamp extends Conversion {
        private static final long serialVersionUID = 1L;

        ToTimestamp(boolean lenient) {
            super(lenient);
        }

        public @DataTypeHint("TIMESTAMP(0)") LocalDateTime eval(String dats, String tims) {
            try {
                return timestamp(dats, tims);
            } catch (DateTimeException | ArithmeticException | NumberFormatException e) {
                refuse("SAP_TIMESTAMP", "a date as YYYYMMDD with a time as HHMMSS");
                return null;
            }
        }
    }

    /** {@code SAP_UTC_TIMESTAMP(packed)}, for ABAP's TIMESTAMP and TIMESTAMPL. */
    public static final class ToInstant extends Conversion {
        private static final long serialVersionUID = 1L;

        ToInstant(boolean lenient) {
            super(lenient);
        }

        // Any type, since a cast to one DECIMAL type would round, or overflow into NULL.
        public @DataTypeHint("TIMESTAMP_LTZ(7)") Instant eval(
                @DataTypeHint(inputGroup = InputGroup.ANY) Object packed) {
            try {
                return instant(packed);
            } catch (DateTimeException | ArithmeticException | NumberFormatException e) {
                refuse("SAP_UTC_TIMESTAMP", "a timestamp as YYYYMMDDHHMMSS[.FFFFFFF]");
                return null;
            }
        }
    }

    private static LocalDate date(String dats) {
        int n = isBlank(dats) ? 0 : number(dats, 8);
        if (n == 0) {
            return null;
        }
        if (n < 10_000) {
            throw new DateTimeException("there is no year 0");
        }
        return LocalDate.of(n / 10_000, n / 100 % 100, n % 100);
    }

    private static LocalTime time(String tims) {
        if (isBlank(tims)) {
            return null;
        }
        int n = tims.trim().equals(END_OF_DAY) ? 235_959 : number(tims, 6);
        return LocalTime.of(n / 10_000, n / 100 % 100, n % 100);
    }

    private static LocalDateTime timestamp(String dats, String tims) {
        LocalDate date = date(dats);
        if (date == null || isBlank(tims)) {
            return null;
        }
        return tims.trim().equals(END_OF_DAY)
                ? date.plusDays(1).atStartOfDay()
                : date.atTime(time(tims));
    }

    private static Instant instant(Object packed) {
        if (packed == null || isBlank(packed.toString())) {
            return null;
        }
        BigDecimal number = new BigDecimal(packed.toString().trim());
        if (number.signum() == 0) {
            return null;
        }
        if (number.signum() < 0 || number.precision() - number.scale() > 14) {
            throw new DateTimeException("out of range");
        }
        long whole = number.longValue();
        long ticks = number.subtract(BigDecimal.valueOf(whole)).movePointRight(7).longValueExact();
        // A number has lost the leading zeros of an early year.
        String digits = Long.toString(100_000_000_000_000L + whole);
        LocalDateTime utc = timestamp(digits.substring(1, 9), digits.substring(9));
        if (utc == null) {
            throw new DateTimeException("a time without a date");
        }
        return utc.plusNanos(ticks * 100).toInstant(ZoneOffset.UTC);
    }

    private static boolean isBlank(String text) {
        return text == null || text.trim().isEmpty();
    }

    private static int number(String text, int length) {
        String digits = text.trim();
        if (digits.length() != length || !SapNumbers.isDigits(digits)) {
            throw new NumberFormatException();
        }
        return Integer.parseInt(digits);
    }
}
