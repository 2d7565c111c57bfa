package org.hanacdc.flink.source;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceOutput;

/**
 * Gives each lane its own watermark, and keeps a lane with nothing to read from holding back the
 * others'.
 *
 * <p>Flink forgets that an output is idle whenever its periodic watermark generator runs, so {@link
 * #tick} has to say it again on every tick.
 *
 * <p>A SQL window may first aggregate next to the source, and pass that on only at a checkpoint or
 * when this subtask's own watermark ends the window. Were the subtask idle before that, the others
 * would end the window without its rows. So there it waits for a checkpoint.
 */
final class LaneOutputs<T> {
    /** Lanes reach one epoch at slightly different times; that must not make their rows late. */
    private static final long IDLE_AFTER_MILLIS = 1000;

    private final ReaderOutput<T> reader;
    private final Map<Integer, SourceOutput<T>> outputs = new HashMap<>();

    private final Map<Integer, Long> idleSince = new HashMap<>();

    private final boolean waitsForCheckpoint;
    private boolean rowsHeldDownstream;
    private boolean readerIdle = true;
    private long lastTickMillis;

    LaneOutputs(ReaderOutput<T> reader, boolean waitsForCheckpoint, long nowMillis) {
        this.waitsForCheckpoint = waitsForCheckpoint;
        lastTickMillis = nowMillis;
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

    void emitted() {
        rowsHeldDownstream = waitsForCheckpoint;
    }

    void checkpointed() {
        rowsHeldDownstream = false;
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
        if (nowMillis - lastTickMillis < Handle.TICK_MILLIS + outputs.size()) {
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
        if (marked == outputs.size()) {
            // With all idle, the watermark is due to reach the highest. Flink needs to see each
            // alone.
            for (SourceOutput<T> output : outputs.values()) {
                output.markActive();
                output.markIdle();
            }
            if (!rowsHeldDownstream) {
                readerIdle = true;
                reader.markIdle();
            }
        }
    }

    SourceOutput<T> output(int lane) {
        return outputs.computeIfAbsent(lane, id -> reader.createOutputForSplit(id.toString()));
    }
}
