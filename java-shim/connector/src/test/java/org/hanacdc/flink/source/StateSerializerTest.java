package org.hanacdc.flink.source;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import org.hanacdc.flink.bridge.PermanentHanaException;
import org.junit.jupiter.api.Test;

class StateSerializerTest {
    /** Every later version must still read these bytes. */
    private static final byte[] FORMAT_1 = {0, 0, 0, 2, 7, 8, 0, 0, 0, 1, 9};

    private final CoordinatorState.Serializer serializer = new CoordinatorState.Serializer();

    @Test
    void readsAndWritesFormatOne() throws IOException {
        CoordinatorState state = serializer.deserialize(1, FORMAT_1);
        assertThat(state.bytes).containsExactly(7, 8);
        assertThat(state.lanes).containsExactly(new byte[] {9});
        assertThat(serializer.serialize(state)).isEqualTo(FORMAT_1);
    }

    @Test
    void refusesANewerFormatByName() {
        assertThatThrownBy(() -> serializer.deserialize(2, FORMAT_1))
                .isInstanceOf(PermanentHanaException.class)
                .hasMessageContainingAll("format 2", "reads format 1");
        assertThatThrownBy(() -> new Lane.Serializer().deserialize(2, FORMAT_1))
                .hasMessageContaining("format 2");
    }

    @Test
    void refusesDamagedStateBeforeAllocating() {
        for (byte[] damaged :
                new byte[][] {{}, {0, 0}, {127, -1, -1, -1, 1}, {-1, 0, 0, 0}, {0, 0, 0, 0, 1}}) {
            assertThatThrownBy(() -> serializer.deserialize(1, damaged))
                    .isInstanceOf(PermanentHanaException.class)
                    .hasMessageContaining("damaged");
        }
    }
}
