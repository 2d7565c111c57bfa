package org.hanacdc.flink.source;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.RejectedExecutionException;
import org.apache.flink.api.connector.source.SourceEvent;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.hanacdc.flink.bridge.Frame;
import org.hanacdc.flink.bridge.Native;
import org.hanacdc.flink.bridge.Spec;

/**
 * Relays between Rust's coordinator and the readers. Rust works on threads of its own, so nothing
 * here blocks Flink's coordinator thread.
 *
 * <p>In every checkpoint a lane is in exactly one place: Rust's state, {@link #unsent}, or a
 * reader's state.
 */
final class HanaEnumerator implements SplitEnumerator<Lane, CoordinatorState> {
    private final Spec spec;
    private final SplitEnumeratorContext<Lane> context;
    private final CoordinatorState restored;
    private final Queue<Frame> unsent = new ArrayDeque<>();
    private Handle handle;
    private boolean closed;

    HanaEnumerator(Spec spec, SplitEnumeratorContext<Lane> context, CoordinatorState restored) {
        this.spec = spec;
        this.context = context;
        this.restored = restored;
    }

    @Override
    public synchronized void start() {
        if (closed) {
            return;
        }
        Spec running = spec.runningIn(context.metricGroup(), context.currentParallelism());
        handle = Handle.coordinator(running, restored.bytes, context.metricGroup(), this::wake);
        restored.lanes.forEach(lane -> Native.returnLane(handle.id, lane));
    }

    @Override
    public void addReader(int subtask) {
        Native.readerJoined(handle.id, subtask);
    }

    @Override
    public void addSplitsBack(List<Lane> lanes, int subtask) {
        Native.readerLeft(handle.id, subtask);
        lanes.forEach(lane -> Native.returnLane(handle.id, lane.bytes));
        // What was meant for the failed reader must not reach the one that replaces it.
        relay();
    }

    @Override
    public void handleSplitRequest(int subtask, String host) {
        // Readers ask in their reports.
    }

    @Override
    public void handleSourceEvent(int subtask, SourceEvent event) {
        Native.report(handle.id, subtask, ((Message) event).bytes);
    }

    /**
     * Assigns nothing. Flink has already noted which assignments this checkpoint covers, so after a
     * failure a lane assigned now would come back twice: from its reader, and as a split given
     * back.
     */
    @Override
    public CoordinatorState snapshotState(long checkpointId) {
        takeFrames();
        List<byte[]> lanes = new ArrayList<>();
        for (Frame frame : unsent) {
            if (frame.kind == Native.ASSIGN) {
                lanes.add(frame.payload());
            }
        }
        return new CoordinatorState(Native.coordinatorState(handle.id), lanes);
    }

    /** Flink calls this from another thread than the rest. */
    @Override
    public synchronized void close() {
        closed = true;
        if (handle != null) {
            handle.close();
        }
    }

    private void wake() {
        try {
            context.runInCoordinatorThread(this::relay);
        } catch (RejectedExecutionException shuttingDown) {
            // Flink stops the coordinator thread before it closes us.
        }
    }

    private void takeFrames() {
        for (Frame frame = handle.next(); frame != null; frame = handle.next()) {
            unsent.add(frame);
        }
    }

    private synchronized void relay() {
        if (!closed) {
            takeFrames();
            while (!unsent.isEmpty()) {
                send(unsent.remove());
            }
        }
    }

    private void send(Frame frame) {
        int subtask = frame.table;
        if (!context.registeredReaders().containsKey(subtask)) {
            // The reader has failed, and Flink tells us only when it restarts it.
            if (frame.kind == Native.ASSIGN) {
                Native.readerLeft(handle.id, subtask);
                Native.returnLane(handle.id, frame.payload());
            }
        } else if (frame.kind == Native.ASSIGN) {
            context.assignSplit(new Lane(frame.payload()), subtask);
        } else if (frame.kind == Native.SEND) {
            context.sendEventToSourceReader(subtask, new Message(frame.payload()));
        } else {
            context.signalNoMoreSplits(subtask);
        }
    }
}
