package org.hanacdc.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.List;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class StatementTest {
    private static List<String> split(String script) {
        return Statement.split(script).stream().map(s -> s.text).collect(Collectors.toList());
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "SELECT 1;\nSELECT 2;\n",
                "SELECT 1;SELECT 2",
                "\uFEFFSELECT 1;\r\n\r\nSELECT 2;\r\n",
                "-- it's; a note\rSELECT 1;\r-- more\rSELECT 2 -- last",
                "/* a;\n'b */ SELECT 1;;\n ; SELECT\u00a02; /* end */",
            })
    void readsAScriptHoweverItWasSaved(String script) {
        assertThat(split(script)).containsExactly("SELECT 1", "SELECT 2");
    }

    @Test
    void leavesQuotedTextAndHintsAlone() {
        String sql = "SELECT 'a;''--\u00a0', `b;` FROM t /*+ OPTIONS('x'='/*;') */";
        assertThat(split(sql + ";")).containsExactly(sql);
    }

    @ParameterizedTest
    @ValueSource(strings = {"EXECUTE STATEMENT SET BEGIN\n", "begin statement set;\n"})
    void keepsAStatementSetTogether(String start) {
        assertThat(split(start + "INSERT 1; INSERT 2;\nend; SELECT 3"))
                .containsExactly(
                        "EXECUTE STATEMENT SET BEGIN\nINSERT 1;\nINSERT 2;\nEND", "SELECT 3");
    }

    @Test
    void namesTheLineOfWhatIsNeverClosed() {
        assertThatThrownBy(() -> split("SELECT 1;\r\n\r\nSELECT 'a;"))
                .hasMessageContaining("' on line 3");
        assertThatThrownBy(() -> split("\n/* a")).hasMessageContaining("/* on line 2");
        assertThatThrownBy(() -> split("BEGIN STATEMENT SET; INSERT 1;"))
                .hasMessageContaining("line 1 has no END");
    }

    @Test
    void knowsWhereAStatementStarts() {
        assertThat(Statement.split("-- a\n/* b\n */\nSELECT\n'\n';\nSELECT 2"))
                .extracting(s -> s.line)
                .containsExactly(4, 7);
    }
}
