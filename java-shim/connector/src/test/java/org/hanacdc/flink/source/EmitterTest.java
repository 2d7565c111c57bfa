package org.hanacdc.flink.source;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.apache.flink.table.data.RowData;
import org.apache.flink.types.RowKind;
import org.hanacdc.flink.bridge.Frame;
import org.hanacdc.flink.bridge.Native;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class EmitterTest {
    @ParameterizedTest
    @CsvSource({"16, 65", "20000, 3"})
    void runsAreShortAndNeverEndInsideAnUpdate(int rowBytes, int longestRun) throws Exception {
        Random random = new Random(1);
        List<RowKind> kinds = new ArrayList<>();
        while (kinds.size() < 1000) {
            if (random.nextBoolean()) {
                kinds.add(RowKind.UPDATE_BEFORE);
                kinds.add(RowKind.UPDATE_AFTER);
            } else {
                kinds.add(random.nextBoolean() ? RowKind.INSERT : RowKind.DELETE);
            }
        }
        Frame frame = frame(kinds, rowBytes);

        List<RowData> emitted = new ArrayList<>();
        int longest = 0;
        while (frame.hasNext()) {
            int before = emitted.size();
            Emitter.emitRun(frame, new Format.Rows(1), emitted::add);
            longest = Math.max(longest, emitted.size() - before);
            assertThat(emitted.get(emitted.size() - 1).getRowKind())
                    .isNotEqualTo(RowKind.UPDATE_BEFORE);
            assertThat(frame.recordsTaken()).isEqualTo(emitted.size());
        }

        assertThat(longest).isEqualTo(longestRun);
        assertThat(emitted).extracting(RowData::getRowKind).isEqualTo(kinds);
        for (int i = 0; i < emitted.size(); i++) {
            assertThat(emitted.get(i).getInt(0)).isEqualTo(i);
        }
    }

    private static Frame frame(List<RowKind> kinds, int rowBytes) {
        ByteBuffer frame =
                ByteBuffer.allocate(Native.FRAME_HEADER_BYTES + kinds.size() * (4 + rowBytes))
                        .order(ByteOrder.LITTLE_ENDIAN);
        frame.putInt(Native.CHANGES).putInt(0).putInt(0).putInt(kinds.size());
        for (int i = 0; i < kinds.size(); i++) {
            int mark = kinds.get(i) == RowKind.UPDATE_BEFORE ? Integer.MIN_VALUE : 0;
            frame.putInt(rowBytes | mark).putLong(kinds.get(i).toByteValue()).putLong(i);
            frame.put(new byte[rowBytes - 16]);
        }
        return new Frame(frame.array());
    }
}
