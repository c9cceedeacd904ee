package snowflaked.testing;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import snowflaked.Snowflaked;
import snowflaked.SnowflakedBuilder;

/** The real daemon, standalone, in a directory of its own. */
public final class Daemon extends Server {
    /** Enough for a restart on a busy machine. */
    public static final Duration PATIENCE = Duration.ofSeconds(60);
    /** Other generators make IDs of the same layout, so the slot shows where an ID came from. */
    public static final int SLOT = 437;

    private static final String BINARY =
        Objects.requireNonNull(System.getenv("TEST_SNOWFLAKED"), "TEST_SNOWFLAKED must name the daemon; .ci/java sets it");

    private final Path socket;

    private Daemon(Path directory, Path socket, String... flags) {
        super(
            command(socket, List.of("serve", "--standalone", "--state-dir", directory.resolve("state").toString()), flags),
            command(socket, List.of("status")),
            directory.resolve("log"));
        this.socket = socket;
    }

    public static Daemon startIn(Path directory, String... flags) throws IOException, InterruptedException {
        Daemon daemon = new Daemon(directory, directory.resolve("ids.sock"), flags);
        daemon.start();
        return daemon;
    }

    public static Daemon startInSlot(Path directory, int slot) throws IOException, InterruptedException {
        return startIn(directory, slotFlags(slot));
    }

    public static String[] slotFlags(int slot) {
        return new String[] {"--datacenter", "" + slot / 32, "--worker", "" + slot % 32};
    }

    public static long slotOf(long id) {
        return id >> 12 & 1023;
    }

    public static void assertFromSlot(long id) {
        assertEquals(SLOT, slotOf(id), "the slot of " + id);
    }

    /** Starts a daemon that also listens on a loopback port, with the given lines as its users file. */
    public static Daemon startWithUsers(Path directory, int port, String users, String... flags)
            throws IOException, InterruptedException {
        Path file = Files.writeString(directory.resolve("users"), users);
        Stream<String> listen = Stream.of("--users-file", file.toString(), "--listen", "127.0.0.1:" + port);
        return startIn(directory, Stream.concat(listen, Stream.of(flags)).toArray(String[]::new));
    }

    private static List<String> command(Path socket, List<String> words, String... flags) {
        return Stream.of(List.of(BINARY), words, List.of("--socket", socket.toString()), List.of(flags))
            .flatMap(List::stream).toList();
    }

    public Path socket() {
        return socket;
    }

    public String[] springArguments(String... more) {
        return Stream.concat(Stream.of("--snowflaked.socket=" + socket, "--snowflaked.patience=" + PATIENCE), Stream.of(more))
            .toArray(String[]::new);
    }

    public SnowflakedBuilder client() {
        return Snowflaked.builder().socket(socket).patience(PATIENCE);
    }
}
