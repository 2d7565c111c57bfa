package org.hanacdc.flink.source;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.Arrays;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.util.InstantiationUtil;
import org.hanacdc.flink.bridge.Json;
import org.junit.jupiter.api.Test;

class HanaSourceBuilderTest {
    private static JsonNode spec(HanaSource<?> source) {
        return Json.parse(source.spec.toJson());
    }

    @Test
    void eachSourceHasARunIdThatItsCopiesKeep() throws Exception {
        HanaSourceBuilder<String> builder = HanaSource.builder().debeziumJson();
        HanaSource<String> source = builder.build();
        assertThat(spec(InstantiationUtil.clone(source)).get("runId").asText())
                .isEqualTo(spec(source).get("runId").asText())
                .isNotEqualTo(spec(builder.build()).get("runId").asText());
    }

    @Test
    void onlyASnapshotIsBounded() {
        HanaSourceBuilder<String> builder = HanaSource.builder().debeziumJson();
        assertThat(builder.build().getBoundedness()).isEqualTo(Boundedness.CONTINUOUS_UNBOUNDED);
        assertThat(builder.option("startup-mode", " Snapshot ").build().getBoundedness())
                .isEqualTo(Boundedness.BOUNDED);
    }

    @Test
    void aLaterStartupModeReplacesAnEarlierOneWhole() {
        HanaSource<String> source =
                HanaSource.builder()
                        .startupOptions(StartupOptions.timestamp(5))
                        .debeziumJson()
                        .startupOptions(StartupOptions.latest())
                        .build();
        assertThat(spec(source).get("options").toString())
                .isEqualTo("{\"scan.startup.mode\":\"latest-offset\"}");
    }

    @Test
    void showsNoPassword() {
        HanaSourceBuilder<String> builder = HanaSource.builder().password("Hush123").debeziumJson();
        assertThat(Arrays.asList(builder, builder.build(), builder.build().spec).toString())
                .doesNotContain("Hush123");
    }

    @Test
    void saysWhatIsMissing() {
        assertThatThrownBy(() -> HanaSource.builder().build())
                .hasMessageContaining("debeziumJson()");
        assertThatThrownBy(() -> HanaSource.builder().password(null))
                .hasMessageContaining("'password' is null");
        assertThatThrownBy(() -> HanaSource.builder().rowData(DataTypes.INT()))
                .hasMessageContaining("ROW type");
    }
}
