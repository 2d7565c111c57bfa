package org.hanacdc.flink.source;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.hanacdc.flink.bridge.PermanentHanaException;

/** The coordinator's own bytes, and any lanes that it gave out but no reader's state holds. */
public final class CoordinatorState {
    static final CoordinatorState FRESH =
            new CoordinatorState(new byte[0], Collections.emptyList());

    final byte[] bytes;
    final List<byte[]> lanes;

    CoordinatorState(byte[] bytes, List<byte[]> lanes) {
        this.bytes = bytes;
        this.lanes = lanes;
    }

    /** Writes the coordinator's bytes and then each lane, each after its length. */
    static final class Serializer extends StateSerializer<CoordinatorState> {
        @Override
        public byte[] serialize(CoordinatorState state) throws IOException {
            DataOutputSerializer out = new DataOutputSerializer(state.bytes.length + Integer.BYTES);
            write(out, state.bytes);
            for (byte[] lane : state.lanes) {
                write(out, lane);
            }
            return out.getCopyOfBuffer();
        }

        @Override
        CoordinatorState read(byte[] serialized) throws IOException {
            DataInputDeserializer in = new DataInputDeserializer(serialized);
            byte[] bytes = part(in);
            List<byte[]> lanes = new ArrayList<>();
            while (in.available() > 0) {
                lanes.add(part(in));
            }
            return new CoordinatorState(bytes, lanes);
        }

        private static void write(DataOutputSerializer out, byte[] part) throws IOException {
            out.writeInt(part.length);
            out.write(part);
        }

        private static byte[] part(DataInputDeserializer in) throws IOException {
            int length = in.available() < Integer.BYTES ? -1 : in.readInt();
            if (length < 0 || length > in.available()) {
                throw new PermanentHanaException(
                        "The state of the hana-cdc source is damaged. Restore another checkpoint.");
            }
            byte[] part = new byte[length];
            in.readFully(part);
            return part;
        }
    }
}
