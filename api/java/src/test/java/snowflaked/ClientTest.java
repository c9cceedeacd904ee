package snowflaked;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTimeoutPreemptively;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import snowflaked.testing.Daemon;
import snowflaked.testing.Load;

/** The client against the real daemon, on its Unix socket. */
class ClientTest {
    private static Daemon daemon;
    private static Snowflaked client;

    @BeforeAll
    static void start(@TempDir Path directory) throws Exception {
        daemon = Daemon.startIn(directory, "--slots", "2");
        client = daemon.client().build();
    }

    @AfterAll
    static void stop() {
        client.close();
        daemon.close();
    }

    @ParameterizedTest
    @ValueSource(ints = {0, 50})
    void singleIdsAndBatchesIncrease(int maxAgeMillis) {
        try (var drawing = daemon.client().maxAge(Duration.ofMillis(maxAgeMillis)).build()) {
            long last = 0;
            for (int count : new int[] {0, 1, 256, 257, 2 * Snowflaked.MAX_BATCH + 1}) {
                long[] ids = drawing.nextIds(count);
                assertEquals(count, ids.length);
                for (long id : LongStream.concat(Arrays.stream(ids), LongStream.of(drawing.nextId())).toArray()) {
                    assertTrue(id > last);
                    last = id;
                }
            }
            assertTrue(client.nextId() > last);
        }
    }

    /** The fake must answer as the daemon does. */
    static Stream<Snowflaked> realAndFake() {
        return Stream.of(daemon.client().build(), Snowflaked.fake());
    }

    @ParameterizedTest
    @MethodSource("realAndFake")
    void idsAndKeysDiffer(Snowflaked client) {
        LongStream keys = LongStream.generate(() -> Keys.next(client)).limit(5000);
        assertEquals(10_000, LongStream.concat(keys, Arrays.stream(client.nextIds(5000))).distinct().count());
    }

    @ParameterizedTest
    @MethodSource("realAndFake")
    void counters(Snowflaked client) {
        String name = "订单 a\r\nDEL b 🙂";
        assertEquals(OptionalLong.empty(), client.get(name));
        assertEquals(1, client.increment(name));
        assertEquals(-4, client.incrementBy(name, -5));
        client.set(name, Long.MAX_VALUE, Instant.now().plusSeconds(3600));
        assertEquals("ERR", assertThrows(RefusalException.class, () -> client.increment(name)).code());
        assertEquals(OptionalLong.of(Long.MAX_VALUE), client.get(name));
        assertTrue(client.expireAt(name, Instant.now().minusSeconds(60)));
        assertFalse(client.expireAt(name, Instant.now()));
        client.set(name, 3);
        assertTrue(client.delete(name));
        assertFalse(client.delete(name));
    }

    @ParameterizedTest
    @MethodSource("realAndFake")
    void sequences(Snowflaked client) {
        assertEquals(1, client.nextSequence("tickets"));
        assertArrayEquals(new long[] {2, 3, 4}, client.nextSequence("tickets", 3));
        client.setSequenceFloor("tickets", 5_000_000);
        assertTrue(client.nextSequence("tickets") > 5_000_000);
        assertEquals(Snowflaked.MAX_BATCH, client.nextSequence("tickets", Snowflaked.MAX_BATCH).length);
        assertEquals("ERR", assertThrows(RefusalException.class, () -> client.nextSequence("tickets", 0)).code());
    }

    @ParameterizedTest
    @ValueSource(strings = {"UTC", "+14:00", "-12:00"})
    void aDailyNumberHasTheZonesDateAndItsCounter(String zoneName) {
        ZoneId zone = ZoneId.of(zoneName);
        LocalDate before = LocalDate.now(zone);
        String number = zoneName.equals("UTC") ? client.nextDaily(zoneName) : client.nextDaily(zoneName, zone);
        String day = number.substring(0, 8);
        assertTrue(List.of(before, LocalDate.now(zone)).contains(LocalDate.parse(day, DateTimeFormatter.BASIC_ISO_DATE)), day);
        assertEquals(day + "-000001", number);
        assertEquals(OptionalLong.of(1), client.get(zoneName + ":" + day));
    }

    @Test
    void noUniqueNumberFailsOrRepeatsThroughACrash() throws Exception {
        Load.through(daemon::crashAndRestart, () -> client.nextUnique("unique"));
    }

    @Test
    void aSequenceAtFullSpeedRisesInEachThreadAndNeverRepeats() {
        try (var drawing = daemon.client().sequenceMaxAge(Duration.ofSeconds(1)).build()) {
            Supplier<long[]> draw = () -> LongStream.generate(() -> drawing.nextSequence("fast")).limit(2_000_000).toArray();
            var threads = Stream.generate(() -> CompletableFuture.supplyAsync(draw, work -> new Thread(work).start())).limit(4);
            List<long[]> drawn = threads.toList().stream().map(CompletableFuture::join).toList();
            drawn.forEach(ClientTest::assertRising);
            assertRising(drawn.stream().flatMapToLong(Arrays::stream).sorted().toArray());
            draw.get();
            drawing.setSequenceFloor("fast", 1L << 40);
            assertTrue(drawing.nextSequence("fast") > 1L << 40);
        }
    }

    private static void assertRising(long[] numbers) {
        assertTrue(IntStream.range(1, numbers.length).allMatch(i -> numbers[i - 1] < numbers[i]));
    }

    @Test
    void aFloorBindsItsOwnClientAtOnceAndOthersAfterTheMaximumAge() throws Exception {
        try (var own = daemon.client().sequenceMaxAge(Duration.ofHours(1)).build();
             var other = daemon.client().sequenceMaxAge(Duration.ofMillis(200)).build()) {
            own.nextSequence("floored", 1000);
            other.nextSequence("floored", 1000);
            own.setSequenceFloor("floored", 5_000_000);
            assertTrue(own.nextSequence("floored") > 5_000_000);
            Thread.sleep(600);
            assertTrue(other.nextSequence("floored") > 5_000_000);
        }
    }

    @Test
    void refusesBadArguments() {
        assertEquals(1, client.increment("é".repeat(256)));
        assertThrows(IllegalArgumentException.class, () -> client.increment("é".repeat(257)));
        assertThrows(IllegalArgumentException.class, () -> client.increment("🙂".substring(1)));
        assertThrows(IllegalArgumentException.class, () -> client.nextIds(-1));
    }

    @ParameterizedTest
    @ValueSource(ints = {0, 50})
    void idsRideOutARestartAndACrash(int maxAgeMillis) throws Exception {
        try (var drawing = daemon.client().maxAge(Duration.ofMillis(maxAgeMillis)).build()) {
            Load.through(daemon::restart, drawing::nextId);
            Load.through(daemon::crashAndRestart, drawing::nextId);
        }
    }

    @ParameterizedTest
    @ValueSource(ints = {0, 1, 100})
    void aSequenceRidesOutACrash(int maxAgeMillis) throws Exception {
        try (var drawing = daemon.client().sequenceMaxAge(Duration.ofMillis(maxAgeMillis)).build()) {
            Load.through(daemon::crashAndRestart, () -> drawing.nextSequence("crash"));
        }
    }

    @Test
    void aCounterIsExactThroughACrashButForUncertainWrites() throws Exception {
        AtomicInteger uncertain = new AtomicInteger();
        int answered = Load.through(daemon::crashAndRestart, () -> {
            try {
                return client.increment("crash");
            } catch (RefusalException e) {
                assertTrue(e.mayHaveBeenApplied(), e.getMessage());
                uncertain.incrementAndGet();
                return null;
            }
        }).size();
        long value = client.get("crash").orElseThrow();
        assertTrue(answered <= value && value <= answered + uncertain.get(), answered + " " + value + " " + uncertain);
    }

    @Test
    void aWriteOnAConnectionFromBeforeARestartIsNotInDoubt() throws Exception {
        assertEquals(1, client.increment("idle"));
        daemon.crashAndRestart();
        assertEquals(2, client.increment("idle"));
    }

    @Test
    void aHungDaemonIsAnError() throws Exception {
        Duration patience = Duration.ofSeconds(2);
        try (var connected = daemon.client().patience(patience).build();
             var ahead = daemon.client().patience(patience).maxAge(patience).build()) {
            connected.nextId();
            daemon.hang();
            assertTimeoutPreemptively(Duration.ofSeconds(30), () -> {
                assertThrows(UnreachableException.class, connected::nextId);
                assertThrows(UnreachableException.class, ahead::nextId);
                assertTrue(assertThrows(RefusalException.class, () -> connected.increment("hung")).mayHaveBeenApplied());
            });
        } finally {
            daemon.resume();
        }
    }
}
