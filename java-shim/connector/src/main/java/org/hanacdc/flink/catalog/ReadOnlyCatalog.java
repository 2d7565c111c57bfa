package org.hanacdc.flink.catalog;

import java.util.Collections;
import java.util.List;
import org.apache.flink.table.catalog.Catalog;
import org.apache.flink.table.catalog.CatalogBaseTable;
import org.apache.flink.table.catalog.CatalogDatabase;
import org.apache.flink.table.catalog.CatalogFunction;
import org.apache.flink.table.catalog.CatalogPartition;
import org.apache.flink.table.catalog.CatalogPartitionSpec;
import org.apache.flink.table.catalog.ObjectPath;
import org.apache.flink.table.catalog.exceptions.CatalogException;
import org.apache.flink.table.catalog.exceptions.FunctionNotExistException;
import org.apache.flink.table.catalog.exceptions.PartitionNotExistException;
import org.apache.flink.table.catalog.stats.CatalogColumnStatistics;
import org.apache.flink.table.catalog.stats.CatalogTableStatistics;
import org.apache.flink.table.expressions.Expression;

/** The part of a catalog that has no views, functions or partitions, and refuses every change. */
abstract class ReadOnlyCatalog implements Catalog {
    private static CatalogException readOnly() {
        return new CatalogException(
                "The hana catalog is read-only. Use CREATE TEMPORARY, or another catalog such as default_catalog.");
    }

    @Override
    public List<String> listViews(String schema) {
        return Collections.emptyList();
    }

    @Override
    public List<String> listFunctions(String schema) {
        return Collections.emptyList();
    }

    @Override
    public boolean functionExists(ObjectPath path) {
        return false;
    }

    @Override
    public CatalogFunction getFunction(ObjectPath path) throws FunctionNotExistException {
        throw new FunctionNotExistException("hana", path);
    }

    @Override
    public List<CatalogPartitionSpec> listPartitions(ObjectPath path) {
        return Collections.emptyList();
    }

    @Override
    public List<CatalogPartitionSpec> listPartitions(ObjectPath path, CatalogPartitionSpec spec) {
        return Collections.emptyList();
    }

    @Override
    public List<CatalogPartitionSpec> listPartitionsByFilter(ObjectPath path, List<Expression> by) {
        return Collections.emptyList();
    }

    @Override
    public boolean partitionExists(ObjectPath path, CatalogPartitionSpec spec) {
        return false;
    }

    @Override
    public CatalogPartition getPartition(ObjectPath path, CatalogPartitionSpec spec)
            throws PartitionNotExistException {
        throw new PartitionNotExistException("hana", path, spec);
    }

    @Override
    public CatalogColumnStatistics getTableColumnStatistics(ObjectPath path) {
        return CatalogColumnStatistics.UNKNOWN;
    }

    @Override
    public CatalogTableStatistics getPartitionStatistics(
            ObjectPath path, CatalogPartitionSpec spec) {
        return CatalogTableStatistics.UNKNOWN;
    }

    @Override
    public CatalogColumnStatistics getPartitionColumnStatistics(
            ObjectPath path, CatalogPartitionSpec spec) {
        return CatalogColumnStatistics.UNKNOWN;
    }

    @Override
    public void createDatabase(String name, CatalogDatabase database, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void dropDatabase(String name, boolean lenient, boolean cascade) {
        throw readOnly();
    }

    @Override
    public void alterDatabase(String name, CatalogDatabase database, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void createTable(ObjectPath path, CatalogBaseTable table, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void dropTable(ObjectPath path, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void renameTable(ObjectPath path, String name, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void alterTable(ObjectPath path, CatalogBaseTable table, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void createPartition(
            ObjectPath path, CatalogPartitionSpec spec, CatalogPartition part, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void dropPartition(ObjectPath path, CatalogPartitionSpec spec, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void alterPartition(
            ObjectPath path, CatalogPartitionSpec spec, CatalogPartition part, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void createFunction(ObjectPath path, CatalogFunction function, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void dropFunction(ObjectPath path, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void alterFunction(ObjectPath path, CatalogFunction function, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void alterTableStatistics(
            ObjectPath path, CatalogTableStatistics statistics, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void alterTableColumnStatistics(
            ObjectPath path, CatalogColumnStatistics statistics, boolean lenient) {
        throw readOnly();
    }

    @Override
    public void alterPartitionStatistics(
            ObjectPath path,
            CatalogPartitionSpec spec,
            CatalogTableStatistics statistics,
            boolean lenient) {
        throw readOnly();
    }

    @Override
    public void alterPartitionColumnStatistics(
            ObjectPath path,
            CatalogPartitionSpec spec,
            CatalogColumnStatistics statistics,
            boolean lenient) {
        throw readOnly();
    }
}
