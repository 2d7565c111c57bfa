package org.hanacdc.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.BiFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.binary.BinaryRowData;
import org.apache.flink.table.data.binary.BinarySegmentUtils;
import org.apache.flink.table.data.conversion.DataStructureConverter;
import org.apache.flink.table.data.conversion.DataStructureConverters;
import org.apache.flink.table.runtime.typeutils.RowDataSerializer;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;
import org.apache.flink.table.types.utils.TypeConversions;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;
import org.hanacdc.flink.source.HanaSource;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Flink compares and hashes rows by their bytes, so ours must be those of its own writer. */
class TypesIT extends Sandboxed {
    /** {@code samples} are a HANA literal, then the Java value that it must become, and so on. */
    record Column(String hana, String flink, List<Object> samples) {
        static Column of(String hana, String flink, Object... samples) {
            return new Column(hana, flink, Arrays.asList(samples));
        }

        /** NULL once the samples run out. */
        Object sample(int row, int part) {
            return 2 * row < samples.size() ? samples.get(2 * row + part) : null;
        }
    }

    private static final String NINES = "9".repeat(38);

    private static Column decimal(String hana, String flink, String... values) {
        return Column.of(
                hana,
                flink,
                Stream.of(values)
                        .flatMap(v -> Stream.of("'" + v + "'", new BigDecimal(v)))
                        .toArray());
    }

    private static Column text(String hana, String... values) {
        return Column.of(
                hana,
                "STRING",
                Stream.of(values).flatMap(v -> Stream.of("'" + v + "'", v)).toArray());
    }

    private static Column randomTexts(int longest) {
        Random random = new Random(longest);
        List<Object> samples = new ArrayList<>();
        for (int row = 0; row < 600; row++) {
            StringBuilder text = new StringBuilder();
            random.ints(random.nextInt(longest + 1), 'a', 'z').forEach(text::appendCodePoint);
            // Some runs have no NULL, and some have nothing else.
            boolean isNull = row / 150 == 2 || (row >= 150 && random.nextInt(3) == 0);
            samples.add(isNull ? null : "'" + text + "'");
            samples.add(isNull ? null : text.toString());
        }
        return new Column("NVARCHAR(400)", "STRING", samples);
    }

    private static Column bytes(String hana, String... values) {
        return Column.of(
                hana,
                "BYTES",
                Stream.of(values)
                        .flatMap(v -> Stream.of("X'" + v + "'", HexFormat.of().parseHex(v)))
                        .toArray());
    }

    private static Column timestamp(String hana, String flink, String... values) {
        return Column.of(
                hana,
                flink,
                Stream.of(values)
                        .flatMap(
                                v ->
                                        Stream.of(
                                                "'" + v + "'",
                                                LocalDateTime.parse(v.replace(' ', 'T'))))
                        .toArray());
    }

    static Stream<Named<List<Column>>> tables() {
        return Stream.of(
                Named.of(
                        "numbers",
                        List.of(
                                Column.of("BOOLEAN", "BOOLEAN", "TRUE", true, "FALSE", false),
                                Column.of("TINYINT", "SMALLINT", 0, (short) 0, 255, (short) 255),
                                Column.of(
                                        "SMALLINT",
                                        "SMALLINT",
                                        -32768,
                                        Short.MIN_VALUE,
                                        32767,
                                        Short.MAX_VALUE,
                                        -1,
                                        (short) -1),
                                Column.of(
                                        "INT",
                                        "INT",
                                        Integer.MIN_VALUE,
                                        Integer.MIN_VALUE,
                                        Integer.MAX_VALUE,
                                        Integer.MAX_VALUE,
                                        -1,
                                        -1),
                                Column.of("INT", "BIGINT", -1, -1L),
                                Column.of("INT", "DECIMAL(12, 2)", -1, new BigDecimal("-1.00")),
                                Column.of(
                                        "BIGINT",
                                        "BIGINT",
                                        "'" + Long.MIN_VALUE + "'",
                                        Long.MIN_VALUE,
                                        Long.MAX_VALUE,
                                        Long.MAX_VALUE),
                                Column.of(
                                        "REAL",
                                        "FLOAT",
                                        "-1.5",
                                        -1.5f,
                                        "3.4028234E38",
                                        Float.MAX_VALUE),
                                Column.of("REAL", "DOUBLE", "-1.5", -1.5),
                                Column.of(
                                        "DOUBLE",
                                        "DOUBLE",
                                        "0.1",
                                        0.1,
                                        "-1.7976931348623157E308",
                                        -Double.MAX_VALUE),
                                decimal(
                                        "DECIMAL(18, 2)",
                                        "DECIMAL(18, 2)",
                                        "-9999999999999999.99",
                                        "9999999999999999.99",
                                        "0.00",
                                        "-0.01"),
                                decimal("DECIMAL(10, 2)", "DECIMAL(19, 4)", "1.28", "-99999999.99"),
                                decimal(
                                        "DECIMAL(38, 0)",
                                        "DECIMAL(38, 0)",
                                        NINES,
                                        "-" + NINES,
                                        "128",
                                        "-128",
                                        "0",
                                        "-129"),
                                decimal(
                                        "DECIMAL(38, 38)",
                                        "DECIMAL(38, 38)",
                                        "0." + NINES,
                                        "-0." + "0".repeat(37) + "1"),
                                decimal("DECIMAL", "DECIMAL(38, 20)", "0.125", "1E-20", "-1E+17"),
                                decimal(
                                        "SMALLDECIMAL",
                                        "DECIMAL(18, 3)",
                                        "0.125",
                                        "-1234567890123.456"))),
                Named.of(
                        "text and bytes",
                        List.of(
                                text(
                                        "NVARCHAR(5000)",
                                        "",
                                        "1234567",
                                        "12345678",
                                        "ü東😀",
                                        "😀",
                                        "é".repeat(5000)),
                                text("VARCHAR(20)", "a", "trailing ", "123456789"),
                                text("SHORTTEXT(20)", "short text"),
                                text("ALPHANUM(10)", "A1", "0000000042"),
                                bytes(
                                        "VARBINARY(5000)",
                                        "00",
                                        "00ff00ff00ff00",
                                        "00ff00ff00ff00ff",
                                        "ab".repeat(5000)))),
                Named.of(
                        "dates and times",
                        List.of(
                                Column.of(
                                        "DATE",
                                        "DATE",
                                        "'0001-01-01'",
                                        LocalDate.of(1, 1, 1),
                                        "'9999-12-31'",
                                        LocalDate.of(9999, 12, 31),
                                        "'1582-10-04'",
                                        LocalDate.of(1582, 10, 4),
                                        "'1969-12-31'",
                                        LocalDate.of(1969, 12, 31),
                                        "'0000-00-00'",
                                        null),
                                Column.of(
                                        "TIME",
                                        "TIME",
                                        "'00:00:00'",
                                        LocalTime.MIDNIGHT,
                                        "'23:59:59'",
                                        LocalTime.of(23, 59, 59)),
                                timestamp(
                                        "SECONDDATE",
                                        "TIMESTAMP(0)",
                                        "0001-01-01 00:00:00",
                                        "9999-12-31 23:59:59"),
                                timestamp("SECONDDATE", "TIMESTAMP(6)", "1969-12-31 23:59:59"),
                                timestamp(
                                        "TIMESTAMP",
                                        "TIMESTAMP(7)",
                                        "0001-01-01 00:00:00.0000001",
                                        "9999-12-31 23:59:59.9999999",
                                        "1969-12-31 23:59:59.9999999"),
                                Column.of(
                                        "TIMESTAMP",
                                        "TIMESTAMP(3)",
                                        "'1969-12-31 23:59:59.9999999'",
                                        LocalDateTime.parse("1969-12-31T23:59:59.999")))),
                Named.of(
                        "large objects",
                        List.of(
                                text("NCLOB", "", "ab", "x" + "😀".repeat(100_000)),
                                text("CLOB", "ab", "c".repeat(70_000)),
                                text("TEXT", "full text"),
                                Column.of(
                                        "BLOB",
                                        "BYTES",
                                        "X'00'",
                                        new byte[1],
                                        "X'" + "61".repeat(70_000) + "'",
                                        "a".repeat(70_000).getBytes(StandardCharsets.UTF_8)))),
                Named.of(
                        "spatial values, arrays and vectors",
                        List.of(
                                Column.of(
                                        "ST_GEOMETRY",
                                        "BYTES",
                                        "ST_GEOMFROMWKB(X'0101000000000000000000F03F0000000000000040')",
                                        HexFormat.of()
                                                .parseHex(
                                                        "0101000000000000000000F03F0000000000000040")),
                                Column.of(
                                        "INT ARRAY",
                                        "ARRAY<INT>",
                                        "ARRAY(1, NULL, -3)",
                                        new Integer[] {1, null, -3}),
                                Column.of(
                                        "NVARCHAR(20) ARRAY",
                                        "ARRAY<STRING>",
                                        "ARRAY('a', NULL, '123456789')",
                                        new String[] {"a", null, "123456789"}),
                                Column.of(
                                        "REAL_VECTOR(3)",
                                        "ARRAY<FLOAT>",
                                        "TO_REAL_VECTOR('[1,-2.5,0]')",
                                        new Float[] {1f, -2.5f, 0f}))),
                // Rows are decoded and written in runs, by a loop that the longest value chooses.
                Named.of(
                        "texts of every length, over many runs and frames",
                        IntStream.of(7, 15, 31, 63, 127, 400)
                                .mapToObj(TypesIT::randomTexts)
                                .toList()),
                // The null bits of so many fields take a second word.
                Named.of(
                        "seventy columns",
                        IntStream.range(0, 70)
                                .mapToObj(
                                        i ->
                                                Column.of(
                                                        "INT",
                                                        "INT",
                                                        i,
                                                        i,
                                                        i % 2 == 0 ? i : null,
                                                        i % 2 == 0 ? i : null))
                                .toList()));
    }

    @ParameterizedTest
    @MethodSource("tables")
    void snapshotAndLogRowsHaveTheBytesOfFlinksWriter(List<Column> columns) throws Exception {
        int rows = 1 + columns.stream().mapToInt(c -> c.samples.size() / 2).max().orElseThrow();
        sql.execute(
                "CREATE COLUMN TABLE T (ID INT PRIMARY KEY%s)"
                        .formatted(each(columns, (i, column) -> ", C" + i + " " + column.hana)));
        for (int row = 0; row < rows; row++) {
            int id = row;
            sql.execute(
                    "INSERT INTO T VALUES (%d%s)"
                            .formatted(
                                    id, each(columns, (i, column) -> ", " + column.sample(id, 0))));
        }
        DataType type =
                TypeConversions.fromLogicalToDataType(
                        LogicalTypeParser.parse(
                                "ROW<ID INT%s>"
                                        .formatted(
                                                each(
                                                        columns,
                                                        (i, column) ->
                                                                ", C" + i + " " + column.flink)),
                                getClass().getClassLoader()));
        Map<String, String> options = capture("connector", null);
        HanaSource<RowData> source = HanaSource.builder().options(options).rowData(type).build();

        try (Job job = new Launch().source(source)) {
            job.until("the snapshot", () -> job.output.size() >= rows);
            for (int row = 0; row < rows; row++) {
                sql.execute("DELETE FROM T WHERE ID = " + row);
            }
            job.until("the deletes", () -> job.output.size() >= 2 * rows);

            DataStructureConverter<Object, Object> converter =
                    DataStructureConverters.getConverter(type);
            converter.open(getClass().getClassLoader());
            for (int i = 0; i < 2 * rows; i++) {
                List<Object> values = new ArrayList<>(List.of(i % rows));
                for (Column column : columns) {
                    values.add(column.sample(i % rows, 1));
                }
                RowData expected =
                        (RowData)
                                converter.toInternal(
                                        Row.ofKind(
                                                i < rows ? RowKind.INSERT : RowKind.DELETE,
                                                values.toArray()));
                // A new writer each time: a used one leaves old bytes in its padding.
                BinaryRowData flinks =
                        new RowDataSerializer((RowType) type.getLogicalType())
                                .toBinaryRow(expected);
                BinaryRowData ours = (BinaryRowData) job.output.elements().get(i);
                assertThat(converter.toExternal(ours)).isEqualTo(converter.toExternal(flinks));
                assertThat(hex(ours)).as("row %d", i).isEqualTo(hex(flinks));
            }
        }
    }

    private static String each(List<Column> columns, BiFunction<Integer, Column, String> text) {
        return IntStream.range(0, columns.size())
                .mapToObj(i -> text.apply(i, columns.get(i)))
                .collect(Collectors.joining());
    }

    private static String hex(BinaryRowData row) {
        return HexFormat.of()
                .formatHex(
                        BinarySegmentUtils.copyToBytes(
                                row.getSegments(), row.getOffset(), row.getSizeInBytes()));
    }
}
