package org.hanacdc.flink.source;

import org.apache.flink.api.connector.source.SourceEvent;

/** Bytes on their way between a reader and the coordinator. */
final class Message implements SourceEvent {
    private static final long serialVersionUID = 1L;

    final byte[] bytes;

    Message(byte[] bytes) {
        this.bytes = bytes;
    }
}
