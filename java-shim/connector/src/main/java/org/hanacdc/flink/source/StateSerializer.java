package org.hanacdc.flink.source;

import java.io.IOException;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.hanacdc.flink.bridge.PermanentHanaException;

/** Numbers Java's envelope; the bytes inside carry Rust's own format number. */
abstract class StateSerializer<T> implements SimpleVersionedSerializer<T> {
    private static final int VERSION = 1;

    abstract T read(byte[] bytes) throws IOException;

    @Override
    public final int getVersion() {
        return VERSION;
    }

    @Override
    public final T deserialize(int version, byte[] bytes) throws IOException {
        if (version != VERSION) {
            throw new PermanentHanaException(
                    String.format(
                            "The state has format %d, and this hana-cdc reads format %d."
                                    + " Restore it with the newer hana-cdc that wrote it.",
                            version, VERSION));
        }
        return read(bytes);
    }
}
