package org.hanacdc.flink.functions;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SapFunctionsTest {
    @ParameterizedTest
    @CsvSource({
        "20240229, 2024-02-29",
        "' 99991231 ', 9999-12-31",
        "00010101, 0001-01-01",
        "00000000,",
        "'',",
        "'        ',",
        ","
    })
    void unsetDatesAreNull(String dats, LocalDate date) {
        assertThat(new SapDates.ToDate(false).eval(dats)).isEqualTo(date);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "20240230",
                "20241301",
                "00000101",
                "2024011",
                "+2024011",
                "２０２４０１０１",
                "1.1.2024"
            })
    void impossibleDatesFailWithoutShowingTheValue(String dats) {
        assertThatThrownBy(() -> new SapDates.ToDate(false).eval(dats))
                .hasMessageContaining("TRY_SAP_DATE")
                .hasMessageNotContaining(dats)
                .hasNoCause();
        assertThat(new SapDates.ToDate(true).eval(dats)).isNull();
    }

    @ParameterizedTest
    @CsvSource({
        "134501, 13:45:01",
        "000000, 00:00",
        "'      ',",
        "240000, 23:59:59",
        "240001,",
        "126000,",
        "1345,"
    })
    void timesAreOfOneDay(String tims, LocalTime time) {
        assertThat(new SapDates.ToTime(true).eval(tims)).isEqualTo(time);
    }

    @ParameterizedTest
    @CsvSource({
        "20240229, 134501, 2024-02-29T13:45:01",
        "20240229, 000000, 2024-02-29T00:00",
        "20241231, 240000, 2025-01-01T00:00",
        "00000000, 000000,",
        "20240229, '',"
    })
    void dateAndTimeMakeATimestamp(String dats, String tims, LocalDateTime timestamp) {
        assertThat(new SapDates.ToTimestamp(false).eval(dats, tims)).isEqualTo(timestamp);
    }

    @ParameterizedTest
    @CsvSource({
        "20240229134501, 2024-02-29T13:45:01Z",
        "20240229134501.1234567, 2024-02-29T13:45:01.1234567Z",
        "19691231235959.9999999, 1969-12-31T23:59:59.9999999Z",
        "10101000000, 0001-01-01T00:00:00Z",
        "0,",
        "0.0000000,"
    })
    void packedTimestampsAreUtc(BigDecimal packed, Instant instant) {
        assertThat(new SapDates.ToInstant(false).eval(packed)).isEqualTo(instant);
        assertThat(new SapDates.ToInstant(false).eval(" " + packed.toPlainString()))
                .isEqualTo(instant);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "20240230000000",
                "-20240229134501",
                "120240229134501",
                "134501",
                "0.5",
                "1E+999999999",
                "20240229134501.12345678",
                "x"
            })
    void impossiblePackedTimestampsFail(String packed) {
        assertThatThrownBy(() -> new SapDates.ToInstant(false).eval(packed))
                .hasMessageContaining("TRY_SAP_UTC_TIMESTAMP");
    }

    @ParameterizedTest
    @CsvSource({
        "10.00, , 10",
        "10.00, 2, 10",
        "10.00, 0, 1000",
        "-12.34, 3, -1.234",
        "0.01, 5, 0.00001",
        "0.00, 0, 0"
    })
    void amountsFollowTheirCurrency(BigDecimal stored, Integer currdec, BigDecimal real) {
        assertThat(new SapNumbers.Amount().eval(stored, currdec)).isEqualByComparingTo(real);
    }

    @ParameterizedTest
    @CsvSource({"0.001, 5", "1E+32, 0", "1, 6", "1, -1"})
    void amountsAreNeverRounded(BigDecimal stored, int currdec) {
        assertThatThrownBy(() -> new SapNumbers.Amount().eval(stored, currdec))
                .hasMessageContaining("SAP_AMOUNT");
    }

    @ParameterizedTest
    @CsvSource({
        "4711, 0000004711, 4711",
        "' 04711 ', 0000004711, 4711",
        "000000000000004711, 0000004711, 4711",
        "000, 0000000000, 0",
        "00A1, 00A1, 00A1",
        "'', '', ''",
        ",,"
    })
    void onlyNumbersGainAndLoseZeros(String text, String stored, String shown) {
        assertThat(new SapNumbers.AlphaIn().eval(text, 10)).isEqualTo(stored);
        assertThat(new SapNumbers.AlphaOut().eval(text)).isEqualTo(shown);
    }

    @Test
    void aNumberIsNeverCutToFit() {
        assertThatThrownBy(() -> new SapNumbers.AlphaIn().eval("12345", 4))
                .hasMessageContaining("5 characters into a field of 4");
        assertThatThrownBy(() -> new SapNumbers.AlphaIn().eval("1", Integer.MAX_VALUE))
                .hasMessageContaining("at most 1333");
    }
}
