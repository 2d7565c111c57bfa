package org.hanacdc.flink.bridge;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Locale;
import java.util.Objects;
import org.apache.flink.util.FileUtils;

/**
 * Loads the Rust library out of the jar. A JVM refuses to load one file into two class loaders, and
 * Flink gives each job a loader of its own, so each loads its own copy.
 */
public final class NativeLibrary {
    private static final String DIRECTORY_PROPERTY = "hana-cdc.tmpdir";
    private static final String DIRECTORY_VARIABLE = "HANA_CDC_TMPDIR";

    private static boolean loaded;

    private NativeLibrary() {}

    /** Must come before any call of {@link Native}. */
    public static synchronized void load() {
        if (!loaded) {
            load(platform(System.getProperty("os.name"), System.getProperty("os.arch")), parent());
            // Rust may have to throw one after Flink has closed the jar.
            Objects.requireNonNull(PermanentHanaException.class);
            loaded = true;
        }
    }

    /**
     * A thread to call Rust on. It may outlive the task, whose context class loader then throws.
     */
    public static Thread thread(String name, Runnable calls) {
        Thread thread = new Thread(calls, name);
        thread.setContextClassLoader(Native.class.getClassLoader());
        thread.setDaemon(true);
        return thread;
    }

    static void load(String platform, Path parent) {
        String name = System.mapLibraryName("hana_cdc_jni");
        Path directory = null;
        try (InputStream library =
                NativeLibrary.class.getResourceAsStream("/native/" + platform + "/" + name)) {
            if (library == null) {
                throw new PermanentHanaException(
                        "This hana-cdc jar has no native library for "
                                + platform
                                + ". It runs on Linux and macOS, on x86_64 and aarch64:"
                                + " build it on such a host with `mvn package`.");
            }
            // Only its owner can write to the directory, so nobody can swap the file.
            directory = Files.createTempDirectory(parent, "hana-cdc-");
            Path copy = directory.resolve(name).toAbsolutePath();
            Files.copy(library, copy);
            System.load(copy.toString());
        } catch (IOException | UnsatisfiedLinkError e) {
            throw new PermanentHanaException(explain(e, parent));
        } finally {
            if (directory != null) {
                FileUtils.deleteDirectoryQuietly(directory.toFile());
            }
        }
    }

    static String explain(Throwable failure, Path parent) {
        String cause = String.valueOf(failure);
        if (cause.contains("GLIBC_") || cause.contains("ld-linux")) {
            return "The hana-cdc native library was built for another C library than this host's."
                    + " Use a release jar on glibc 2.28 or newer, or build the jar on this system"
                    + " with `mvn package`. "
                    + cause;
        }
        return String.format(
                "Cannot load the hana-cdc native library from %s. If that directory is missing,"
                        + " read-only or mounted noexec, name another in the environment variable"
                        + " %s or the system property %s, on the JobManager and every"
                        + " TaskManager. %s",
                parent, DIRECTORY_VARIABLE, DIRECTORY_PROPERTY, cause);
    }

    static String platform(String os, String arch) {
        String system = os.startsWith("Mac") ? "macos" : os.toLowerCase(Locale.ROOT);
        return system + "-" + (arch.equals("amd64") ? "x86_64" : arch);
    }

    private static Path parent() {
        String chosen = System.getProperty(DIRECTORY_PROPERTY, System.getenv(DIRECTORY_VARIABLE));
        boolean unset = chosen == null || chosen.trim().isEmpty();
        return Paths.get(unset ? System.getProperty("java.io.tmpdir") : chosen.trim());
    }
}
