package org.hanacdc.examples;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** One statement of a script, without its comments and its semicolon. */
final class Statement {
    /** A doubled quote reads as two quoted pieces in a row, which splits the same. */
    private static final Pattern TOKEN =
            Pattern.compile(
                    "(?<quoted>'[^']*+'|\"[^\"]*+\"|`[^`]*+`|/\\*\\+.*?\\*/)"
                            + "|(?<comment>--[^\\n]*+|/\\*.*?\\*/)"
                            + "|(?<unclosed>['\"`]|/\\*)"
                            // Text pasted from a web page has no-break spaces, and a file a BOM.
                            + "|(?<space>[\\s\\h\\uFEFF\\u200B])"
                            + "|.",
                    Pattern.DOTALL);

    private static final Pattern SET_START =
            Pattern.compile(
                    "(?i)BEGIN\\s+STATEMENT\\s+SET$|(EXECUTE|EXPLAIN)\\s+STATEMENT\\s+SET\\s+BEGIN\\b");

    final int line;
    final String text;

    private Statement(int line, String text) {
        this.line = line;
        this.text = text;
    }

    static List<Statement> split(String script) {
        List<Statement> statements = new ArrayList<>();
        StringBuilder text = new StringBuilder();
        int line = 1;
        int firstLine = 1;
        Matcher token = TOKEN.matcher(script.replaceAll("\r\n?", "\n") + "\n;");
        while (token.find()) {
            int lineEnds = (int) token.group().chars().filter(c -> c == '\n').count();
            if (token.group("unclosed") != null) {
                throw new IllegalArgumentException(
                        "The " + token.group() + " on line " + line + " is never closed.");
            } else if (token.group("comment") != null || token.group("space") != null) {
                if (text.length() > 0) {
                    text.append(lineEnds == 0 ? " " : "\n".repeat(lineEnds));
                }
            } else if (!token.group().equals(";")) {
                firstLine = text.length() == 0 ? line : firstLine;
                text.append(token.group());
            } else if (text.length() > 0) {
                statements.add(new Statement(firstLine, text.toString().strip()));
                text.setLength(0);
            }
            line += lineEnds;
        }
        return joinSets(statements);
    }

    /** A statement set holds semicolons, but is one statement to Flink. */
    private static List<Statement> joinSets(List<Statement> pieces) {
        List<Statement> statements = new ArrayList<>();
        Statement set = null;
        for (Statement piece : pieces) {
            if (set == null && SET_START.matcher(piece.text).lookingAt()) {
                boolean begin = piece.text.regionMatches(true, 0, "BEGIN", 0, 5);
                set =
                        new Statement(
                                piece.line,
                                begin ? "EXECUTE STATEMENT SET BEGIN\n" : piece.text + ";\n");
            } else if (set == null) {
                statements.add(piece);
            } else if (piece.text.equalsIgnoreCase("END")) {
                statements.add(new Statement(set.line, set.text + "END"));
                set = null;
            } else {
                set = new Statement(set.line, set.text + piece.text + ";\n");
            }
        }
        if (set != null) {
            throw new IllegalArgumentException(
                    "The statement set on line " + set.line + " has no END.");
        }
        return statements;
    }
}
