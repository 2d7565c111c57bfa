package org.hanacdc.flink.source;

import java.util.HashMap;
import java.util.Map;

/** Where a source starts when it has no state: the values of {@code scan.startup.mode}. */
public final class StartupOptions {
    final Map<String, String> options = new HashMap<>();

    private StartupOptions(String mode) {
        options.put("scan.startup.mode", mode);
    }

    /** Every existing row, then every change. */
    public static StartupOptions initial() {
        return new StartupOptions("initial");
    }

    /** Every existing row, then the end. Installs nothing. */
    public static StartupOptions snapshot() {
        return new StartupOptions("snapshot");
    }

    /** The changes from now on. */
    public static StartupOptions latest() {
        return new StartupOptions("latest-offset");
    }

    /** Every change that the log still holds. */
    public static StartupOptions earliest() {
        return new StartupOptions("earliest-offset");
    }

    /** The changes since a time, in milliseconds since 1970. */
    public static StartupOptions timestamp(long millis) {
        StartupOptions startup = new StartupOptions("timestamp");
        startup.options.put("scan.startup.timestamp-millis", Long.toString(millis));
        return startup;
    }

    /** The changes after an epoch, which {@code hana-cdc status} shows. */
    public static StartupOptions specificOffset(long epoch) {
        StartupOptions startup = new StartupOptions("specific-offset");
        startup.options.put("scan.startup.specific-offset.epoch", Long.toString(epoch));
        return startup;
    }
}
