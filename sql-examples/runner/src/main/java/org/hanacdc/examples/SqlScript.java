package org.hanacdc.examples;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.ResultKind;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.slf4j.LoggerFactory;

/** Runs a Flink SQL script on an embedded Flink. Each job ends before the next statement starts. */
public final class SqlScript {
    private static final String MODE = "execution.runtime-mode";
    private static final Map<String, String> DEFAULTS =
            Map.of(
                    MODE,
                    "streaming",
                    "parallelism.default",
                    "1",
                    "restart-strategy.type",
                    "none",
                    "rest.bind-address",
                    "127.0.0.1",
                    "jobmanager.bind-host",
                    "127.0.0.1",
                    "taskmanager.bind-host",
                    "127.0.0.1");

    private static final String WORD = "('(?:[^']|'')*+'|[^\\s='][^\\n=']*?)";
    private static final Pattern SET = Pattern.compile("(?is)SET\\s+" + WORD + "\\s*=\\s*" + WORD);
    private static final Pattern RESET = Pattern.compile("(?is)RESET\\s+" + WORD);
    private static final Pattern INSERT = Pattern.compile("(?i)(INSERT|EXECUTE|CREATE|REPLACE)\\b");
    private static final Pattern PLANNED =
            Pattern.compile("(?i)(INSERT|EXECUTE|EXPLAIN|SELECT|WITH|VALUES|TABLE)\\b|\\(");

    private final TableEnvironment flink;
    private final String mode;
    private boolean planned;

    /** Flink fixes the runtime mode when it starts, so the script's choice is read ahead. */
    private SqlScript(List<Statement> statements) {
        Configuration config = Configuration.fromMap(DEFAULTS);
        for (Statement statement : statements) {
            if (PLANNED.matcher(statement.text).lookingAt()) {
                break;
            }
            Matcher set = SET.matcher(statement.text);
            if (set.matches()) {
                config.setString(unquote(set.group(1)), unquote(set.group(2)));
            }
        }
        mode = config.toMap().get(MODE);
        flink = TableEnvironment.create(config);
    }

    public static void main(String[] args) {
        System.setOut(new PrintStream(new FileOutputStream(FileDescriptor.out), true, UTF_8));
        PrintStream stderr = new PrintStream(new FileOutputStream(FileDescriptor.err), true, UTF_8);
        String place = "in " + args[0];
        try {
            List<Statement> statements = Statement.split(read(Path.of(args[0])));
            if (statements.isEmpty()) {
                throw new IllegalArgumentException(args[0] + " holds no statement.");
            }
            SqlScript script = new SqlScript(statements);
            for (Statement statement : statements) {
                place = "in the statement on line " + statement.line + " of " + args[0];
                script.execute(statement);
            }
        } catch (Exception | LinkageError e) {
            stderr.println(rootCause(e));
            stderr.println("  " + place);
            LoggerFactory.getLogger(SqlScript.class).error("The script failed.", e);
            System.exit(1);
        }
        System.exit(0);
    }

    /** Runs a whole script in this JVM, and throws what stops it. */
    public static void run(String text) throws ExecutionException, InterruptedException {
        List<Statement> statements = Statement.split(text);
        SqlScript script = new SqlScript(statements);
        for (Statement statement : statements) {
            script.execute(statement);
        }
    }

    private static String read(Path file) throws IOException {
        if (Files.isDirectory(file) || !Files.isReadable(file)) {
            throw new IllegalArgumentException("Cannot read the file " + file + ".");
        }
        try {
            return Files.readString(file);
        } catch (CharacterCodingException e) {
            throw new IllegalArgumentException(file + " is not UTF-8 text. Save it as UTF-8.");
        }
    }

    private void execute(Statement statement) throws ExecutionException, InterruptedException {
        String sql = statement.text;
        Matcher set = SET.matcher(sql);
        Matcher reset = RESET.matcher(sql);
        if (set.matches()) {
            configure(unquote(set.group(1)), unquote(set.group(2)));
        } else if (reset.matches()) {
            String key = unquote(reset.group(1));
            configure(key, DEFAULTS.get(key));
        } else {
            planned |= PLANNED.matcher(sql).lookingAt();
            // The blank lines make the parser's line numbers those of the file.
            TableResult result = flink.executeSql("\n".repeat(statement.line - 1) + sql);
            if (result.getJobClient().isPresent() && INSERT.matcher(sql).lookingAt()) {
                result.getJobClient().get().getJobExecutionResult().get();
            } else if (result.getResultKind() == ResultKind.SUCCESS_WITH_CONTENT) {
                print(result);
            }
        }
    }

    private void configure(String key, String value) {
        if (key.equals(MODE)) {
            if (planned && !value.equalsIgnoreCase(mode)) {
                throw new IllegalArgumentException(
                        "A script has one '" + MODE + "'. SET it before the first query.");
            }
        } else if (value == null) {
            flink.getConfig()
                    .getConfiguration()
                    .removeConfig(ConfigOptions.key(key).stringType().noDefaultValue());
        } else {
            flink.getConfig().set(key, value);
        }
    }

    private static void print(TableResult result) throws ExecutionException, InterruptedException {
        try {
            result.print();
        } finally {
            // When a job fails early, the reader of its results may only see Flink shut down.
            if (result.getJobClient().isPresent()) {
                awaitBriefly(result);
            }
        }
    }

    private static void awaitBriefly(TableResult result)
            throws ExecutionException, InterruptedException {
        try {
            result.getJobClient().orElseThrow().getJobExecutionResult().get(10, TimeUnit.SECONDS);
        } catch (TimeoutException stillRunning) {
            // Then the job is not what failed.
        }
    }

    private static String unquote(String word) {
        return word.startsWith("'")
                ? word.substring(1, word.length() - 1).replace("''", "'").strip()
                : word.strip();
    }

    static String rootCause(Throwable failure) {
        String message = failure.toString();
        for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
            if (cause.getMessage() != null && !cause.getMessage().isBlank()) {
                message = cause.getMessage();
            }
        }
        return message.strip();
    }
}
