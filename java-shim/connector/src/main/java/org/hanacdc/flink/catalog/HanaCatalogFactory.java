package org.hanacdc.flink.catalog;

import java.util.Collections;
import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.catalog.Catalog;
import org.apache.flink.table.factories.CatalogFactory;

/** {@code CREATE CATALOG hana WITH ('type' = 'hana', ..)}. Rust knows and checks the options. */
public final class HanaCatalogFactory implements CatalogFactory {
    @Override
    public String factoryIdentifier() {
        return "hana";
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Collections.emptySet();
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Collections.emptySet();
    }

    @Override
    public Catalog createCatalog(Context context) {
        return new HanaCatalog(context.getOptions());
    }
}
