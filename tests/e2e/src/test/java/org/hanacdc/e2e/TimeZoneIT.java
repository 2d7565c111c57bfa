package org.hanacdc.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.TimeZone;
import org.junit.jupiter.api.parallel.Isolated;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Isolated("changes the JVM's time zone")
class TimeZoneIT extends Sandboxed {
    /** Samoa skipped this day, and São Paulo this hour. */
    @ParameterizedTest
    @ValueSource(strings = {"Pacific/Apia", "America/Sao_Paulo"})
    void valuesFiltersAndLookupsAreTheSameInAnyTimeZone(String zone) throws Exception {
        sql.execute(
                "CREATE COLUMN TABLE T (TS TIMESTAMP PRIMARY KEY, D DATE, H TIME)",
                "INSERT INTO T VALUES ('2011-12-30 12:00:00', '2011-12-30', '00:30:00')",
                "INSERT INTO T VALUES ('2018-11-04 00:30:00.1234567', '1500-03-01', '23:59:59')",
                "INSERT INTO T VALUES ('2020-01-01 00:00:00', '2020-01-01', '12:00:00')");
        TimeZone usual = TimeZone.getDefault();
        TimeZone.setDefault(TimeZone.getTimeZone(zone));
        try (Job job =
                launch("TS TIMESTAMP(7), D DATE, H TIME, P AS PROCTIME()", scan())
                        .table("L", "TS TIMESTAMP(7), D DATE, H TIME", scan())
                        .set("table.local-time-zone", zone)
                        .query(
                                """
                                SELECT L.* FROM T JOIN L FOR SYSTEM_TIME AS OF T.P ON T.TS = L.TS AND T.D = L.D AND T.H = L.H
                                WHERE T.D = DATE '2011-12-30' OR T.D = DATE '1500-03-01' OR T.TS < TIMESTAMP '2018-11-04 00:30:01'""")) {
            assertThat(job.finish())
                    .containsExactlyInAnyOrder(
                            "+I[2011-12-30T12:00, 2011-12-30, 00:30]",
                            "+I[2018-11-04T00:30:00.123456700, 1500-03-01, 23:59:59]");
        } finally {
            TimeZone.setDefault(usual);
        }
    }
}
