package org.hanacdc.flink.table;

import java.util.Collections;
import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.factories.DynamicTableSourceFactory;

/**
 * Runs in the client, even for EXPLAIN, so it loads no native code. It declares no options either:
 * Rust knows them all, and checks them when the job starts.
 */
abstract class HanaTableFactory implements DynamicTableSourceFactory {
    private final String identifier;
    private final boolean alwaysBounded;

    HanaTableFactory(String identifier, boolean alwaysBounded) {
        this.identifier = identifier;
        this.alwaysBounded = alwaysBounded;
    }

    @Override
    public DynamicTableSource createDynamicTableSource(Context context) {
        return new HanaTableSource(new DeclaredTable(context, alwaysBounded));
    }

    @Override
    public String factoryIdentifier() {
        return identifier;
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Collections.emptySet();
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Collections.emptySet();
    }
}
