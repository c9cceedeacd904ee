package snowflaked;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Collections;
import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RetryTest {
    @TempDir
    private Path directory;

    @ParameterizedTest
    @ValueSource(strings = {"CLOCKBEHIND", "CLOCKAHEAD", "NOSLOT", "STORAGE", "UNAVAILABLE"})
    void repeatsAfterARefusalThatPasses(String code) throws IOException {
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> index < 2 ? "-" + code + " wait" : ":7");
             var client = daemon.client().build()) {
            assertEquals(7, client.increment("a"));
            assertEquals(Collections.nCopies(3, "INCR a"), daemon.requests());
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"FROZEN", "NOAUTH", "WRONGPASS", "NOPERM", "UNCERTAIN", "EXHAUSTED", "ERR", "UNHEARDOF"})
    void neverRepeatsAfterAnyOther(String code) throws IOException {
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> "-" + code + " no");
             var client = daemon.client().build()) {
            assertEquals(code, assertThrows(RefusalException.class, client::nextId).code());
            RefusalException refusal = assertThrows(RefusalException.class, () -> client.increment("a"));
            assertEquals(code.equals("UNCERTAIN"), refusal.mayHaveBeenApplied());
            assertEquals(List.of("NEXTRUNS 1", "INCR a"), daemon.requests());
        }
    }

    @Test
    void givesUpAtOnceOnARefusalThatOutlastsThePatience() throws IOException {
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> "-CLOCKBEHIND set back; retry in 1h2m3.5s");
             var client = daemon.client().build()) {
            assertEquals(Duration.parse("PT1H2M3.5S"), assertThrows(RefusalException.class, client::nextId).retryAfter());
            assertEquals(1, daemon.requests().size());
        }
    }

    @Test
    void startsNoAttemptThatWouldEndInDoubt() throws IOException {
        ScriptedDaemon.Script slow = (index, request) -> {
            Thread.sleep(3100);
            return "-UNAVAILABLE no leader";
        };
        try (var daemon = new ScriptedDaemon(directory, slow);
             var client = daemon.client().patience(Duration.ofSeconds(6)).build()) {
            assertEquals("UNAVAILABLE", assertThrows(RefusalException.class, () -> client.increment("a")).code());
        }
    }

    @Test
    void neverResendsAWrite() throws IOException {
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> ScriptedDaemon.HANG_UP);
             var client = daemon.client().build()) {
            List<Executable> writes = List.of(
                () -> client.increment("a"), () -> client.incrementBy("a", 2), () -> client.set("a", 1), () -> client.delete("a"),
                () -> client.set("a", 1, Instant.EPOCH), () -> client.expireAt("a", Instant.EPOCH));
            for (Executable write : writes) {
                assertEquals("UNCERTAIN", assertThrows(RefusalException.class, write).code());
            }
            assertEquals(writes.size(), daemon.requests().size());
        }
    }

    @Test
    void aUniqueNumberIsAskedForAgainWhenInDoubt() throws IOException {
        List<String> replies = List.of("-UNCERTAIN maybe", ScriptedDaemon.HANG_UP, ":7", "-FROZEN no");
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> replies.get(index));
             var client = daemon.client().build()) {
            assertEquals(7, client.nextUnique("a"));
            assertEquals("FROZEN", assertThrows(RefusalException.class, () -> client.nextUnique("a")).code());
            assertEquals(Collections.nCopies(4, "INCR a"), daemon.requests());
        }
    }

    @Test
    void resendsWhatIsHarmless() throws IOException {
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> index % 2 == 0 ? ScriptedDaemon.HANG_UP : ":7");
             var client = daemon.client().build()) {
            assertEquals(7, client.nextSequence("a"));
            assertEquals(OptionalLong.of(7), client.get("a"));
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {
        "HTTP/1.1 400 Bad Request", "*0", "*x", "*2147483647", "*1\r\n:1", "*1\r\n*3\r\n:1\r\n:1\r\n:2", "*1\r\n*1\r\n*1\r\n:1",
        "*1\r\n*3\r\n+x\r\n:1\r\n:1"})
    void takesNoIdFromAMalformedReply(String reply) throws IOException {
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> reply); var client = daemon.client().build()) {
            assertTrue(assertThrows(SnowflakedException.class, client::nextId).getMessage().contains("is this snowflaked"));
            assertEquals(1, daemon.requests().size());
        }
    }

    @Test
    void namesAMissingSocket() {
        try (var client = Snowflaked.builder().socket(directory.resolve("absent")).patience(Duration.ofMillis(50)).build()) {
            UnreachableException failure = assertThrows(UnreachableException.class, () -> client.increment("a"));
            assertFalse(failure.mayHaveBeenApplied());
            assertTrue(failure.getMessage().contains("absent"), failure.getMessage());
        }
    }
}
