package org.hanacdc.flink.source;

import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.eventtime.TimestampAssigner;
import org.apache.flink.api.common.eventtime.TimestampAssignerSupplier;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkAlignmentParams;
import org.apache.flink.api.common.eventtime.WatermarkGenerator;
import org.apache.flink.api.common.eventtime.WatermarkGeneratorSupplier;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;

/**
 * Lets a reader see the watermarks that its rows have given, so that Rust can share them among all
 * lanes. Flink serializes a source together with its strategy, so each subtask's two copies refer
 * to one of these.
 *
 * <p>An idle timeout has no effect here: the source knows when it has nothing to come.
 */
final class SharedWatermarks<T> implements WatermarkStrategy<T> {
    private static final long serialVersionUID = 1L;

    private final WatermarkStrategy<T> declared;
    private transient List<Generator> generators;

    SharedWatermarks(WatermarkStrategy<T> declared) {
        this.declared = declared;
    }

    /** The highest watermark of the rows so far, however seldom Flink asks the generators. */
    long highest() {
        long highest = Long.MIN_VALUE;
        for (int i = 0; generators != null && i < generators.size(); i++) {
            highest = Math.max(highest, generators.get(i).current());
        }
        return highest;
    }

    @Override
    public WatermarkGenerator<T> createWatermarkGenerator(
            WatermarkGeneratorSupplier.Context context) {
        if (generators == null) {
            generators = new ArrayList<>();
        }
        Generator generator = new Generator(declared.createWatermarkGenerator(context));
        generators.add(generator);
        return generator;
    }

    @Override
    public TimestampAssigner<T> createTimestampAssigner(TimestampAssignerSupplier.Context context) {
        return declared.createTimestampAssigner(context);
    }

    @Override
    public WatermarkAlignmentParams getAlignmentParameters() {
        return declared.getAlignmentParameters();
    }

    /** Passes on only a watermark that has risen, since any would end a lane's idleness. */
    private final class Generator implements WatermarkGenerator<T>, WatermarkOutput {
        private final WatermarkGenerator<T> inner;
        private long generated = Long.MIN_VALUE;
        private long emitted = Long.MIN_VALUE;

        Generator(WatermarkGenerator<T> inner) {
            this.inner = inner;
        }

        long current() {
            inner.onPeriodicEmit(this);
            return generated;
        }

        @Override
        public void onEvent(T event, long timestamp, WatermarkOutput output) {
            long before = generated;
            inner.onEvent(event, timestamp, this);
            if (generated > before) {
                passOn(output);
            }
        }

        @Override
        public void onPeriodicEmit(WatermarkOutput output) {
            if (current() > emitted) {
                passOn(output);
            }
        }

        private void passOn(WatermarkOutput output) {
            emitted = generated;
            output.emitWatermark(new Watermark(emitted));
        }

        @Override
        public void emitWatermark(Watermark watermark) {
            generated = Math.max(generated, watermark.getTimestamp());
        }

        @Override
        public void markIdle() {}

        @Override
        public void markActive() {}
    }
}
