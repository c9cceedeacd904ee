package snowflaked;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DrawAheadTest {
    private static final long START = System.nanoTime();

    @TempDir
    private Path directory;

    /** The IDs of each reply start at the request's index times a million. */
    private static String numbered(int index, String request) {
        return ScriptedDaemon.run(index * 1_000_000L, request);
    }

    @Test
    void makesFewRequests() throws IOException {
        try (var daemon = new ScriptedDaemon(directory, DrawAheadTest::numbered);
             var client = daemon.client().maxAge(Duration.ofHours(1)).build()) {
            assertEquals(100_000, Arrays.stream(client.nextIds(100_000)).distinct().count());
            assertTrue(daemon.requests().size() < 50, daemon.requests().toString());
        }
    }

    @Test
    void returnsNoIdOlderThanTheMaximumAge() throws Exception {
        Duration maxAge = Duration.ofMillis(200);
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> ScriptedDaemon.run(micros() * 100_000, request));
             var client = daemon.client().maxAge(maxAge).build()) {
            for (int round = 0; round < 3; round++) {
                client.nextIds(1000);
                Thread.sleep(2 * maxAge.toMillis());
                long began = micros();
                assertTrue(began - client.nextId() / 100_000 <= maxAge.toMillis() * 1000);
            }
        }
    }

    private static long micros() {
        return (System.nanoTime() - START) / 1000;
    }

    @Test
    void servesEarlierCallersWhileLaterOnesFindTheRefillTooOld() throws Exception {
        ScriptedDaemon.Script slow = (index, request) -> {
            Thread.sleep(50);
            return numbered(index, request);
        };
        try (var daemon = new ScriptedDaemon(directory, slow); var client = daemon.client().maxAge(Duration.ofNanos(1)).build()) {
            List<FutureTask<Long>> calls = new ArrayList<>();
            do {
                assertTrue(calls.size() < 2000, "the first caller is starved");
                FutureTask<Long> call = new FutureTask<>(client::nextId);
                calls.add(call);
                new Thread(call).start();
                Thread.sleep(5);
            } while (!calls.get(0).isDone());
            Set<Long> ids = new HashSet<>();
            for (FutureTask<Long> call : calls) {
                assertTrue(ids.add(call.get()));
            }
        }
    }

    @Test
    void passesOnARefusalAndThenRecovers() throws IOException {
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> index == 0 ? "-NOPERM no" : numbered(index, request));
             var client = daemon.client().maxAge(Duration.ofHours(1)).build()) {
            assertEquals("NOPERM", assertThrows(RefusalException.class, client::nextId).code());
            assertEquals(1_000_000, client.nextId());
        }
    }
}
