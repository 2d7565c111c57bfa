package org.hanacdc.flink.source;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceOutput;
import org.hanacdc.flink.bridge.Native;

/**
 * Gives each lane its own watermark, and holds or idles the subtask's as Rust says.
 *
 * <p>Flink forgets that an output is idle whenever its periodic watermark generator runs, so {@link
 * #tick} has to say it again on every tick.
 */
final class LaneOutputs<T> {
    /** An output without rows. While it is there, no watermark leaves the subtask. */
    private static final String HOLD = "hold";

    /** Lanes reach one epoch at slightly different times; that must not make their rows late. */
    private static final long IDLE_AFTER_MILLIS = 1000;

    private final ReaderOutput<T> reader;
    private final Map<Integer, SourceOutput<T>> outputs = new HashMap<>();
    private final Map<Integer, Long> idleSince = new HashMap<>();
    private int pace = Native.FLOWING;
    private boolean readerIdle;
    private long lastTickMillis;

    LaneOutputs(ReaderOutput<T> reader, long nowMillis) {
        lastTickMillis = nowMillis;
        this.reader = reader;
        pace(Native.HELD);
    }

    void pace(int next) {
        if (next == Native.HELD) {
            reader.createOutputForSplit(HOLD);
        } else if (pace == Native.HELD) {
            reader.releaseOutputForSplit(HOLD);
        }
        if (next == Native.IDLE) {
            idleReader();
        } else if (pace == Native.IDLE || next == Native.HELD) {
            outputs.values().forEach(SourceOutput::markActive);
            readerIdle = false;
            reader.markActive();
        }
        pace = next;
    }

    /** The output of a lane that has something to read. */
    SourceOutput<T> active(int lane) {
        SourceOutput<T> output = output(lane);
        if (idleSince.remove(lane) != null) {
            output.markActive();
        }
        if (readerIdle) {
            readerIdle = false;
            reader.markActive();
        }
        return output;
    }

    void raise(int lane, long watermark) {
        output(lane).emitWatermark(new Watermark(watermark));
    }

    void idle(int lane, long nowMillis) {
        output(lane);
        idleSince.putIfAbsent(lane, nowMillis);
    }

    void ended(int lane) {
        idleSince.remove(lane);
        outputs.remove(lane);
        reader.releaseOutputForSplit(Integer.toString(lane));
    }

    void tick(long nowMillis) {
        // Flink visits every lane for each one that is marked, so many lanes tick less often.
        if (nowMillis - lastTickMillis < Handle.TICK_MILLIS + outputs.size()
                || pace == Native.HELD) {
            return;
        }
        lastTickMillis = nowMillis;
        int marked = 0;
        for (Map.Entry<Integer, Long> lane : idleSince.entrySet()) {
            if (nowMillis - lane.getValue() >= IDLE_AFTER_MILLIS) {
                outputs.get(lane.getKey()).markIdle();
                marked++;
            }
        }
        if (marked == outputs.size() || pace == Native.IDLE) {
            idleReader();
        }
    }

    private void idleReader() {
        // With all idle, the watermark is due to reach the highest. Flink needs to see each alone.
        outputs.values().forEach(SourceOutput::markIdle);
        for (SourceOutput<T> output : outputs.values()) {
            output.markActive();
            output.markIdle();
        }
        readerIdle = true;
        reader.markIdle();
    }

    SourceOutput<T> output(int lane) {
        return outputs.computeIfAbsent(lane, id -> reader.createOutputForSplit(id.toString()));
    }
}
