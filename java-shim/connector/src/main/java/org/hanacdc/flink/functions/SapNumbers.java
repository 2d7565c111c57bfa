package org.hanacdc.flink.functions;

import java.math.BigDecimal;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.InputGroup;
import org.apache.flink.table.functions.ScalarFunction;

/** ABAP's currency amounts and zero-padded identifiers. */
public final class SapNumbers {
    private SapNumbers() {}

    /**
     * {@code SAP_AMOUNT(amount, currdec)}. ABAP stores every amount as if its currency had two
     * decimals, and TCURX lists the currencies that do not.
     */
    public static final class Amount extends ScalarFunction {
        private static final long serialVersionUID = 1L;

        // Any type, since a cast to one DECIMAL type would round, or overflow into NULL.
        public @DataTypeHint("DECIMAL(38, 5)") BigDecimal eval(
                @DataTypeHint(inputGroup = InputGroup.ANY) Object amount, Integer currdec) {
            if (amount == null) {
                return null;
            }
            int decimals = currdec == null ? 2 : currdec;
            if (!(amount instanceof Number) || decimals < 0 || decimals > 5) {
                throw new IllegalArgumentException(
                        "SAP_AMOUNT takes a number and its currency's TCURX.CURRDEC, 0 to 5.");
            }
            BigDecimal real =
                    new BigDecimal(amount.toString())
                            .scaleByPowerOfTen(2 - decimals)
                            .stripTrailingZeros();
            if (real.scale() > 5 || real.precision() - real.scale() > 33) {
                throw new IllegalArgumentException(
                        "SAP_AMOUNT's result does not fit DECIMAL(38, 5). Pass the amount as it"
                                + " is stored, with two decimals.");
            }
            return real.setScale(5);
        }
    }

    /** {@code SAP_ALPHA_IN(text, length)}: a number as it is stored, with leading zeros. */
    public static final class AlphaIn extends ScalarFunction {
        private static final long serialVersionUID = 1L;
        private static final int LONGEST_ABAP_CHAR = 1333;

        public String eval(String text, Integer length) {
            if (text == null || length == null) {
                return null;
            }
            String bare = withoutZeros(text);
            if (length < bare.length() || length > LONGEST_ABAP_CHAR) {
                throw new IllegalArgumentException(
                        String.format(
                                "SAP_ALPHA_IN cannot fit %d characters into a field of %d. Pass"
                                        + " the field's length, at most %d.",
                                bare.length(), length, LONGEST_ABAP_CHAR));
            }
            StringBuilder padded = new StringBuilder(length);
            for (int zeros = isDigits(bare) ? length - bare.length() : 0; zeros > 0; zeros--) {
                padded.append('0');
            }
            return padded.append(bare).toString();
        }
    }

    /** {@code SAP_ALPHA_OUT(text)}: a number as it is shown, without leading zeros. */
    public static final class AlphaOut extends ScalarFunction {
        private static final long serialVersionUID = 1L;

        public String eval(String text) {
            return text == null ? null : withoutZeros(text);
        }
    }

    private static String withoutZeros(String text) {
        String trimmed = text.trim();
        if (!isDigits(trimmed)) {
            return trimmed;
        }
        int start = 0;
        while (start < trimmed.length() - 1 && trimmed.charAt(start) == '0') {
            start++;
        }
        return trimmed.substring(start);
    }

    static boolean isDigits(String text) {
        return !text.isEmpty() && text.chars().allMatch(c -> c >= '0' && c <= '9');
    }
}
