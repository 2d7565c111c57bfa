package org.hanacdc.flink.source;

import org.apache.flink.api.connector.source.SourceSplit;
import org.hanacdc.flink.bridge.Native;
import org.hanacdc.flink.bridge.NativeLibrary;

/** A split: a table, a key range and a position, in bytes that only Rust reads. */
public final class Lane implements SourceSplit {
    final byte[] bytes;
    final int id;

    Lane(byte[] bytes) {
        NativeLibrary.load();
        this.bytes = bytes;
        id = Native.laneId(bytes);
    }

    @Override
    public String splitId() {
        return Integer.toString(id);
    }

    @Override
    public String toString() {
        return "lane " + id;
    }

    static final class Serializer extends StateSerializer<Lane> {
        @Override
        public byte[] serialize(Lane lane) {
            return lane.bytes;
        }

        @Override
        Lane read(byte[] bytes) {
            return new Lane(bytes);
        }
    }
}
