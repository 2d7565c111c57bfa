package org.hanacdc.flink.table;

import java.io.InterruptedIOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.flink.table.connector.source.LookupTableSource.LookupRuntimeProvider;
import org.apache.flink.table.connector.source.lookup.LookupFunctionProvider;
import org.apache.flink.table.connector.source.lookup.LookupOptions;
import org.apache.flink.table.connector.source.lookup.PartialCachingLookupProvider;
import org.apache.flink.table.connector.source.lookup.cache.LookupCache;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.conversion.DataStructureConverter;
import org.apache.flink.table.data.conversion.DataStructureConverters;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.LookupFunction;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.RowType.RowField;
import org.apache.flink.table.types.utils.TypeConversions;
import org.apache.flink.types.Row;
import org.apache.flink.util.ExceptionUtils;
import org.hanacdc.flink.bridge.Frame;
import org.hanacdc.flink.bridge.Json;
import org.hanacdc.flink.bridge.Native;
import org.hanacdc.flink.bridge.NativeLibrary;
import org.hanacdc.flink.bridge.NativeLog;
import org.hanacdc.flink.bridge.PermanentHanaException;
import org.hanacdc.flink.bridge.Spec;

/**
 * The right side of a lookup join. Rust is called on another thread, because cancelling a task
 * interrupts its thread, and no interrupt reaches native code.
 */
public final class HanaLookupFunction extends LookupFunction {
    private static final long serialVersionUID = 1L;

    private final Spec spec;
    private final DataStructureConverter<Object, Object> keyConverter;
    private final int arity;
    private final int maxRetries;
    private transient long handle;
    private transient ExecutorService caller;

    private HanaLookupFunction(Spec spec, List<RowField> key, int arity, int maxRetries) {
        List<Object> columns = new ArrayList<>();
        List<LogicalType> types = new ArrayList<>();
        for (RowField column : key) {
            columns.add(Spec.column(column.getName(), column.getType()));
            // The other side of the join may hold NULL where this one cannot.
            types.add(column.getType().copy(true));
        }
        this.spec = spec.with("lookup", columns).with("bounded", true).withNewRunId();
        keyConverter =
                DataStructureConverters.getConverter(
                        TypeConversions.fromLogicalToDataType(
                                RowType.of(types.toArray(new LogicalType[0]))));
        this.arity = arity;
        this.maxRetries = maxRetries;
    }

    static LookupRuntimeProvider provider(
            DeclaredTable table, Spec spec, List<RowField> key, int arity) {
        int retries =
                table.get(LookupOptions.MAX_RETRIES)
                        .orElse(LookupOptions.MAX_RETRIES.defaultValue());
        LookupFunction function = new HanaLookupFunction(spec, key, arity, retries);
        Optional<LookupCache> cache = LookupCaches.of(table);
        return cache.isPresent()
                ? PartialCachingLookupProvider.of(function, cache.get())
                : LookupFunctionProvider.of(function);
    }

    @Override
    public void open(FunctionContext context) {
        NativeLibrary.load();
        keyConverter.open(getClass().getClassLoader());
        handle = Native.openLookup(spec.runningIn(context.getMetricGroup(), 1).toJson());
        caller =
                Executors.newSingleThreadExecutor(
                        calls -> NativeLibrary.thread("hana-cdc-lookup", calls));
    }

    @Override
    public Collection<RowData> lookup(RowData keyRow) throws InterruptedIOException {
        Row key = (Row) keyConverter.toExternal(keyRow);
        List<String> literals = new ArrayList<>();
        for (int i = 0; i < key.getArity(); i++) {
            if (!Literals.canMatch(key.getField(i))) {
                return new ArrayList<>();
            }
            literals.add(Literals.text(key.getField(i)));
        }
        Frame frame = new Frame(ask(Json.of(literals).toString()));
        List<RowData> rows = new ArrayList<>();
        while (frame.hasNext()) {
            rows.add(frame.nextRow(arity));
        }
        return rows;
    }

    private byte[] ask(String key) throws InterruptedIOException {
        for (int retries = 0; ; retries++) {
            try {
                return caller.submit(() -> Native.lookup(handle, key)).get();
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
                throw new InterruptedIOException("The lookup was cancelled.");
            } catch (ExecutionException e) {
                if (e.getCause() instanceof PermanentHanaException || retries >= maxRetries) {
                    ExceptionUtils.rethrow(e.getCause());
                }
            } finally {
                NativeLog.drain();
            }
        }
    }

    @Override
    public void close() {
        if (caller != null) {
            Native.close(handle);
            NativeLog.drain();
            caller.shutdown();
            caller = null;
        }
    }
}
