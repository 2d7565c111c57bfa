package org.hanacdc.flink.source;

import java.util.HashMap;
import java.util.Map;
import java.util.WeakHashMap;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.Gauge;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.metrics.ThreadSafeSimpleCounter;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.hanacdc.flink.bridge.Json;

/** Registers every metric that Rust names. Reporters read a copy, and never call into Rust. */
final class NativeMetrics {
    /** A group outlives a failed enumerator, and ignores a name that is registered again. */
    private static final Map<MetricGroup, NativeMetrics> REGISTERED = new WeakHashMap<>();

    private final Map<String, Counter> counters = new HashMap<>();
    private volatile JsonNode gauges;

    static synchronized NativeMetrics in(MetricGroup group, String json) {
        // Flink wraps the group anew each time, but gives the same child.
        return REGISTERED.computeIfAbsent(
                group.addGroup("hana"), child -> new NativeMetrics(json, group));
    }

    private NativeMetrics(String json, MetricGroup group) {
        Json.parse(json)
                .get("counters")
                .fieldNames()
                .forEachRemaining(
                        name ->
                                counters.put(
                                        name, group.counter(name, new ThreadSafeSimpleCounter())));
        update(json);
        gauges.fieldNames().forEachRemaining(name -> group.gauge(name, gauge(name)));
    }

    void update(String json) {
        JsonNode metrics = Json.parse(json);
        gauges = metrics.get("gauges");
        JsonNode totals = metrics.get("counters");
        counters.forEach(
                (name, counter) -> counter.inc(totals.get(name).asLong() - counter.getCount()));
    }

    private Gauge<Number> gauge(String name) {
        return () -> gauges.get(name).numberValue();
    }
}
