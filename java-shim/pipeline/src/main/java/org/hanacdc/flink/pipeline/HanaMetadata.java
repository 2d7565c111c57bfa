package org.hanacdc.flink.pipeline;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.apache.flink.cdc.common.event.TableId;
import org.apache.flink.cdc.common.schema.Schema;
import org.apache.flink.cdc.common.source.MetadataAccessor;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.hanacdc.flink.bridge.PermanentHanaException;
import org.hanacdc.flink.bridge.Spec;
import org.hanacdc.flink.source.HanaTable;

/** HANA's catalog. A source reads one tenant, so table ids have no namespace. */
final class HanaMetadata implements MetadataAccessor {
    private final Spec spec;

    HanaMetadata(Spec spec) {
        this.spec = spec;
    }

    @Override
    public List<String> listNamespaces() {
        return Collections.emptyList();
    }

    @Override
    public List<String> listSchemas(String namespace) {
        List<String> schemas = new ArrayList<>();
        spec.describe("schemas").forEach(name -> schemas.add(name.asText()));
        return schemas;
    }

    @Override
    public List<TableId> listTables(String namespace, String only) {
        List<TableId> tables = new ArrayList<>();
        for (String schema : only == null ? listSchemas(null) : Collections.singleton(only)) {
            spec.describe(Collections.singletonMap("tables", schema))
                    .forEach(name -> tables.add(TableId.tableId(schema, name.asText())));
        }
        return tables;
    }

    @Override
    public Schema getTableSchema(TableId id) {
        List<String> name = Arrays.asList(id.getSchemaName(), id.getTableName());
        JsonNode table = spec.describe(Collections.singletonMap("table", name));
        if (table.isNull()) {
            throw new PermanentHanaException("HANA has no table " + id + " that this user sees.");
        }
        return new Records(new HanaTable(table)).schema;
    }
}
