package org.hanacdc.flink.bridge;

import java.util.Locale;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Moves what Rust has logged into Flink's log. */
public final class NativeLog {
    private static final Logger LOG = LoggerFactory.getLogger("org.hanacdc.core");

    private NativeLog() {}

    public static void drain() {
        for (JsonNode entry : Json.parse(Native.takeLogs())) {
            String text = entry.get(1).asText();
            switch (entry.get(0).asText().toUpperCase(Locale.ROOT)) {
                case "ERROR":
                    LOG.error(text);
                    break;
                case "WARN":
                    LOG.warn(text);
                    break;
                case "INFO":
                    LOG.info(text);
                    break;
                default:
                    LOG.debug(text);
            }
        }
    }
}
