package org.hanacdc.flink.bridge;

/** A failure that a restart of the job may get past. */
public class HanaException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    public HanaException(String message) {
        super(message);
    }
}
