package org.hanacdc.flink.source;

import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceOutput;

/**
 * Gives each lane its own watermark, and keeps a lane with nothing to read from holding back the
 * others'.
 *
 * <p>Flink forgets that an output is idle whenever its periodic watermark generator runs, so {@link
 * #markIdleLanes} has to say it again on every tick.
 */
final class LaneOutputs<T> {
    /** Lanes reach one epoch at slightly different times; that must not make their rows late. */
    static final long IDLE_AFTER_MILLIS = 1000;

    private final ReaderOutput<T> reader;
    private final Map<Integer, SourceOutput<T>> outputs = new HashMap<>();

    /** Oldest first: the lane marked last sets the watermark, so it is the one that read last. */
    private final Map<Integer, Long> idleSince = new LinkedHashMap<>();

    private boolean readerIdle;

    LaneOutputs(ReaderOutput<T> reader) {
        this.reader = reader;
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

    void idle(int lane, long nowMillis) {
        output(lane);
        idleSince.putIfAbsent(lane, nowMillis);
    }

    void ended(int lane) {
        idleSince.remove(lane);
        outputs.remove(lane);
        reader.releaseOutputForSplit(Integer.toString(lane));
    }

    void markIdleLanes(long nowMillis) {
        int marked = 0;
        for (Map.Entry<Integer, Long> lane : idleSince.entrySet()) {
            if (nowMillis - lane.getValue() >= IDLE_AFTER_MILLIS) {
                outputs.get(lane.getKey()).markIdle();
                marked++;
            }
        }
        if (marked == outputs.size()) {
            readerIdle = true;
            reader.markIdle();
        }
    }

    SourceOutput<T> output(int lane) {
        return outputs.computeIfAbsent(lane, id -> reader.createOutputForSplit(id.toString()));
    }
}
