package org.hanacdc.flink.bridge;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Path;
import java.nio.file.Paths;
import org.apache.flink.runtime.executiongraph.failover.flip1.ExecutionFailureHandler;
import org.apache.flink.util.FlinkException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class NativeLibraryTest {
    private static final String HOST =
            NativeLibrary.platform(System.getProperty("os.name"), System.getProperty("os.arch"));

    /** {@code -Dnative.dir} may hold other platforms' libraries only. */
    private static void assumeBuiltForThisHost() {
        assumeTrue(Native.class.getResource("/native/" + HOST) != null);
    }

    @Test
    void namesPlatformsAsTheJarDoes() {
        assertThat(NativeLibrary.platform("Linux", "amd64")).isEqualTo("linux-x86_64");
        assertThat(NativeLibrary.platform("Linux", "aarch64")).isEqualTo("linux-aarch64");
        assertThat(NativeLibrary.platform("Mac OS X", "x86_64")).isEqualTo("macos-x86_64");
    }

    @Test
    void loadsACopyAndLeavesNoFile(@TempDir Path directory) {
        assumeBuiltForThisHost();
        NativeLibrary.load(HOST, directory);
        assertThat(Json.parse(Native.takeLogs()).isArray()).isTrue();
        assertThat(directory).isEmptyDirectory();
    }

    @Test
    void anUnsupportedPlatformIsNamed(@TempDir Path directory) {
        assertThatThrownBy(
                        () ->
                                NativeLibrary.load(
                                        NativeLibrary.platform("Windows 11", "amd64"), directory))
                .isInstanceOf(PermanentHanaException.class)
                .hasMessageContainingAll("windows 11-x86_64", "mvn package");
    }

    @Test
    void anUnusableDirectorySaysHowToChooseAnother(@TempDir Path directory) {
        assumeBuiltForThisHost();
        assertThatThrownBy(() -> NativeLibrary.load(HOST, directory.resolve("missing")))
                .isInstanceOf(PermanentHanaException.class)
                .hasMessageContainingAll("missing", "HANA_CDC_TMPDIR", "hana-cdc.tmpdir");
    }

    @Test
    void tellsNoexecFromAnOldCLibrary() {
        Path tmp = Paths.get("/tmp");
        assertThat(
                        NativeLibrary.explain(
                                new UnsatisfiedLinkError(
                                        "failed to map segment from shared object"),
                                tmp))
                .contains("noexec", "HANA_CDC_TMPDIR");
        assertThat(
                        NativeLibrary.explain(
                                new UnsatisfiedLinkError("version `GLIBC_2.34' not found"), tmp))
                .contains("build the jar on this system")
                .doesNotContain("noexec");
    }

    @Test
    void flinkRestartsAfterAnyFailureButAPermanentOne() {
        assertThat(
                        ExecutionFailureHandler.isUnrecoverableError(
                                new FlinkException(new PermanentHanaException("x"))))
                .isTrue();
        assertThat(
                        ExecutionFailureHandler.isUnrecoverableError(
                                new FlinkException(new HanaException("x"))))
                .isFalse();
    }
}
