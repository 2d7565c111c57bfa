package org.hanacdc.flink.pipeline;

import java.util.Map;
import org.apache.flink.cdc.common.source.SupportedMetadataColumn;
import org.apache.flink.cdc.common.types.DataType;
import org.apache.flink.cdc.common.types.DataTypes;

/** When a change was made, in milliseconds since 1970; 0 for a snapshot row. */
final class OpTsColumn implements SupportedMetadataColumn {
    private static final long serialVersionUID = 1L;

    static final String NAME = "op_ts";

    @Override
    public String getName() {
        return NAME;
    }

    @Override
    public DataType getType() {
        return DataTypes.BIGINT();
    }

    @Override
    public Class<?> getJavaClass() {
        return Long.class;
    }

    @Override
    public Object read(Map<String, String> metadata) {
        return Long.valueOf(metadata.get(NAME));
    }
}
