package snowflaked;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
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
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import snowflaked.testing.Daemon;

class DrawAheadTest {
    private static final long START = System.nanoTime();

    @TempDir
    private Path directory;

    /** The IDs of each reply start at the request's index times a million. */
    private static String numbered(int index, String request) {
        return ScriptedDaemon.run(index * 1_000_000L, request);
    }

    /** The ways to get a number that is drawn ahead. */
    enum Kind {
        ID, SEQUENCE;

        Snowflaked client(ScriptedDaemon daemon, Duration maxAge) {
            return (this == ID ? daemon.client().maxAge(maxAge) : daemon.client().sequenceMaxAge(maxAge)).build();
        }

        long one(Snowflaked client) {
            return this == ID ? client.nextId() : client.nextSequence("s");
        }

        long[] many(Snowflaked client, int count) {
            return this == ID ? client.nextIds(count) : client.nextSequence("s", count);
        }
    }

    @ParameterizedTest
    @EnumSource
    void makesFewRequestsAndNoneWhileIdle(Kind kind) throws Exception {
        try (var daemon = new ScriptedDaemon(directory, DrawAheadTest::numbered);
             var client = kind.client(daemon, Duration.ofHours(1))) {
            assertEquals(100_000, Arrays.stream(kind.many(client, 100_000)).distinct().count());
            assertTrue(daemon.requests().size() < 50, daemon.requests().toString());
        }
        try (var daemon = new ScriptedDaemon(directory, DrawAheadTest::numbered);
             var client = kind.client(daemon, Duration.ofMillis(10))) {
            kind.many(client, 1000);
            int made = daemon.requests().size();
            Thread.sleep(200);
            assertTrue(daemon.requests().size() <= made + 2, "only the two refills under way may still arrive");
        }
    }

    @ParameterizedTest
    @EnumSource
    void returnsNoNumberOlderThanTheMaximumAge(Kind kind) throws Exception {
        Duration maxAge = Duration.ofMillis(200);
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> ScriptedDaemon.run(micros() * 100_000, request));
             var client = kind.client(daemon, maxAge)) {
            for (int round = 0; round < 2; round++) {
                kind.many(client, 1000);
                Thread.sleep(3 * maxAge.toMillis());
                long began = micros();
                assertTrue(began - kind.one(client) / 100_000 <= maxAge.toMillis() * 1000);
            }
        }
    }

    @Test
    void portionsShareABlockOutWholeAndInOrder() {
        var run = new Resp.Reply(null, Stream.of("7", "1", "10000").map(word -> new Resp.Reply(word, List.of())).toList());
        Runs numbers = Runs.of(new Resp.Reply(null, List.of(run)), 10_000);
        Block block = new Block(numbers, System.nanoTime(), Long.MAX_VALUE, true);
        List<Portion> portions = List.of(new Portion(), new Portion(), new Portion());
        List<List<Long>> taken = List.of(new ArrayList<>(), new ArrayList<>(), new ArrayList<>());
        for (int i = 0; i < 30_000; i++) {
            Portion portion = portions.get(i % 3);
            assertEquals(Block.NONE, portion.take("other"));
            long number = portion.isInUse() ? portion.take("s") : portion.renew("s", block);
            if (number != Block.NONE) {
                taken.get(i % 3).add(number);
            }
        }
        taken.forEach(own -> assertEquals(own.stream().sorted().toList(), own));
        assertArrayEquals(numbers.toArray(), taken.stream().flatMap(List::stream).mapToLong(n -> n).sorted().toArray());
    }

    @Test
    void theTimerEndsABlocksYouth() throws Exception {
        long maxAge = Duration.ofMillis(200).toNanos();
        try (var daemon = new ScriptedDaemon(directory, DrawAheadTest::numbered)) {
            var settings = new Settings(daemon.endpoint(), List.of(), Daemon.PATIENCE, null, null, null);
            var pipeline = new Pipeline<>(new Route(settings, System::nanoTime), new CommandBatching(), Runnable::run);
            var stock = new DrawAhead(pipeline, count -> Resp.request("NEXTRUNS", "" + count), maxAge, maxAge);
            for (int i = 0; i < 1000; i++) {
                stock.take(System.nanoTime(), new Deadline(System.nanoTime() + Daemon.PATIENCE.toNanos()));
            }
            Thread.sleep(250);
            assertTrue(stock.review());
            assertEquals(Block.NONE, stock.poll());
            pipeline.close();
        }
    }

    @Test
    void keysAreDrawnAheadByDefaultAndDirectCallsAreNot() throws Exception {
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> ScriptedDaemon.run(micros() * 100_000, request));
             var client = daemon.client().build()) {
            client.nextId();
            client.nextId();
            assertEquals(List.of("NEXTRUNS 1", "NEXTRUNS 1"), daemon.requests());
            for (int left = 100_000; daemon.requests().stream().allMatch("NEXTRUNS 1"::equals); left--) {
                assertTrue(left > 0, "no key was drawn ahead");
                Keys.next(client);
            }
            Thread.sleep(20);
            long began = micros();
            assertTrue(began - Keys.next(client) / 100_000 <= 10_000);
        }
    }

    private static long micros() {
        return (System.nanoTime() - START) / 1000;
    }

    @ParameterizedTest
    @EnumSource
    void servesEarlierCallersWhileLaterOnesFindTheRefillTooOld(Kind kind) throws Exception {
        ScriptedDaemon.Script slow = (index, request) -> {
            Thread.sleep(50);
            return numbered(index, request);
        };
        try (var daemon = new ScriptedDaemon(directory, slow); var client = kind.client(daemon, Duration.ofNanos(1))) {
            List<FutureTask<Long>> calls = new ArrayList<>();
            do {
                assertTrue(calls.size() < 2000, "the first caller is starved");
                FutureTask<Long> call = new FutureTask<>(() -> kind.one(client));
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

    @ParameterizedTest
    @EnumSource
    void passesOnARefusalAndThenRecovers(Kind kind) throws IOException {
        try (var daemon = new ScriptedDaemon(directory, (index, request) -> index == 0 ? "-NOPERM no" : numbered(index, request));
             var client = kind.client(daemon, Duration.ofHours(1))) {
            assertEquals("NOPERM", assertThrows(RefusalException.class, () -> kind.one(client)).code());
            assertEquals(1_000_000, kind.one(client));
        }
    }
}
