package org.hanacdc.flink.source;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceEvent;
import org.apache.flink.api.connector.source.SourceOutput;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.core.io.InputStatus;
import org.hanacdc.flink.bridge.Frame;
import org.hanacdc.flink.bridge.Native;
import org.hanacdc.flink.bridge.PermanentHanaException;
import org.hanacdc.flink.bridge.Spec;

/** Hands the frames of Rust's reader to Flink, and never blocks. */
final class HanaReader<T> implements SourceReader<T, Lane> {
    private static final CompletableFuture<Void> AVAILABLE =
            CompletableFuture.completedFuture(null);

    private final SourceReaderContext context;

    /** Null unless the source can see its watermarks. */
    private final SharedWatermarks<T> watermarks;

    private final Handle handle;
    private final Emitter<T> emitter;
    private final Queue<Integer> newLanes = new ArrayDeque<>();
    private volatile CompletableFuture<Void> woken = AVAILABLE;
    private boolean starved;
    private long notedWatermark = Long.MIN_VALUE;
    private LaneOutputs<T> outputs;
    private SourceOutput<T> laneOutput;

    HanaReader(
            Spec spec,
            Format<T> format,
            SharedWatermarks<T> watermarks,
            SourceReaderContext context) {
        this.watermarks = watermarks;
        this.context = context;
        Spec running = spec.runningIn(context.metricGroup(), context.currentParallelism());
        // Restored lanes arrive before start(), so Rust's reader opens here.
        handle = Handle.reader(running, context.metricGroup(), () -> woken.complete(null));
        emitter = new Emitter<>(handle, format, context.metricGroup());
    }

    @Override
    public void start() {}

    @Override
    public InputStatus pollNext(ReaderOutput<T> output) throws Exception {
        try {
            return emitSome(output);
        } catch (PermanentHanaException e) {
            context.sendSourceEventToCoordinator(new Message(Native.failureReport(e.getMessage())));
            throw e;
        }
    }

    private InputStatus emitSome(ReaderOutput<T> output) throws Exception {
        if (!emitter.hasRecords()) {
            InputStatus status = nextFrame(output);
            starved = status == InputStatus.NOTHING_AVAILABLE;
            if (!emitter.hasRecords()) {
                return status;
            }
        }
        emitter.emitSome(laneOutput::collect);
        return InputStatus.MORE_AVAILABLE;
    }

    private InputStatus nextFrame(ReaderOutput<T> output) throws Exception {
        if (outputs == null) {
            outputs = new LaneOutputs<>(output, nowMillis());
        }
        while (!newLanes.isEmpty()) {
            outputs.active(newLanes.remove());
        }
        if (watermarks != null && watermarks.highest() > notedWatermark) {
            notedWatermark = watermarks.highest();
            Native.noteWatermark(handle.id, notedWatermark);
        }
        // Renewed before we ask, so that a wake-up after a null answer is not lost.
        if (woken.isDone()) {
            woken = new CompletableFuture<>();
        }
        Frame frame = emitter.nextFrame();
        long now = nowMillis();
        InputStatus status = frame == null ? InputStatus.NOTHING_AVAILABLE : accept(frame, now);
        outputs.tick(now);
        return status;
    }

    private InputStatus accept(Frame frame, long nowMillis) throws Exception {
        if (frame.kind == Native.END) {
            return InputStatus.END_OF_INPUT;
        }
        if (frame.kind == Native.REPORT) {
            context.sendSourceEventToCoordinator(new Message(frame.payload()));
            return InputStatus.MORE_AVAILABLE;
        }
        if (frame.kind == Native.PACE) {
            outputs.pace(frame.table);
            return InputStatus.MORE_AVAILABLE;
        }
        laneOutput = emitter.hasRecords() ? outputs.active(frame.lane) : outputs.output(frame.lane);
        emitter.begin(frame, laneOutput::collect);
        if (frame.kind == Native.LANE_IDLE) {
            outputs.idle(frame.lane, nowMillis);
        } else if (frame.kind == Native.WATERMARK) {
            outputs.raise(frame.lane, frame.watermark());
        } else if (frame.kind == Native.LANE_ENDED) {
            outputs.ended(frame.lane);
        }
        return InputStatus.MORE_AVAILABLE;
    }

    @Override
    public CompletableFuture<Void> isAvailable() {
        return starved ? woken : AVAILABLE;
    }

    @Override
    public void addSplits(List<Lane> lanes) {
        for (Lane lane : lanes) {
            Native.addLane(handle.id, lane.bytes);
            newLanes.add(lane.id);
        }
        // An idle reader must hold the watermark again before the others move it.
        woken.complete(null);
    }

    @Override
    public void pauseOrResumeSplits(Collection<String> paused, Collection<String> resumed) {
        paused.forEach(lane -> Native.pauseLane(handle.id, Integer.parseInt(lane)));
        resumed.forEach(lane -> Native.resumeLane(handle.id, Integer.parseInt(lane)));
    }

    @Override
    public void notifyNoMoreSplits() {
        Native.noMoreLanes(handle.id);
    }

    @Override
    public void handleSourceEvents(SourceEvent event) {
        Native.deliver(handle.id, ((Message) event).bytes);
    }

    @Override
    public List<Lane> snapshotState(long checkpointId) {
        List<Lane> lanes = new ArrayList<>();
        for (byte[] lane : emitter.checkpoint(checkpointId)) {
            lanes.add(new Lane(lane));
        }
        return lanes;
    }

    @Override
    public void notifyCheckpointComplete(long checkpointId) {
        Native.checkpointComplete(handle.id, checkpointId);
    }

    @Override
    public void close() {
        handle.close();
    }

    private static long nowMillis() {
        return TimeUnit.NANOSECONDS.toMillis(System.nanoTime());
    }
}
