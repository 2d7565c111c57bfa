package org.hanacdc.flink.bridge;

import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/** The JSON that crosses to and from Rust. Flink's own Jackson does it, so the jar bundles none. */
public final class Json {
    private static final ObjectMapper MAPPER = new ObjectMapper();

    private Json() {}

    public static JsonNode parse(String text) {
        try {
            return MAPPER.readTree(text);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Maps, lists, strings, numbers and booleans, nested at will. */
    public static JsonNode of(Object value) {
        return MAPPER.valueToTree(value);
    }
}
