package org.hanacdc.ecosystem;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.hadoop.HadoopCatalog;
import org.apache.iceberg.io.CloseableIterable;

/** Reads a local warehouse with Iceberg's own reader, which applies the delete files. */
final class Iceberg {
    private Iceberg() {}

    static List<String> rows(Path warehouse, String table) throws IOException {
        List<List<Object>> rows = new ArrayList<>();
        try (HadoopCatalog catalog = new HadoopCatalog(new Configuration(), warehouse.toString())) {
            TableIdentifier id = TableIdentifier.parse(table);
            if (catalog.tableExists(id)) {
                int columns = catalog.loadTable(id).schema().columns().size();
                try (CloseableIterable<Record> records =
                        IcebergGenerics.read(catalog.loadTable(id)).build()) {
                    for (Record record : records) {
                        rows.add(IntStream.range(0, columns).mapToObj(record::get).toList());
                    }
                }
            }
        }
        return Rows.of(rows);
    }
}
