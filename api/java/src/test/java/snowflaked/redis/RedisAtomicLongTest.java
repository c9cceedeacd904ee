package snowflaked.redis;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Date;
import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.dao.DataAccessException;
import org.springframework.data.redis.connection.DataType;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.RedisSocketConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.support.atomic.RedisAtomicLong;
import snowflaked.Snowflaked;
import snowflaked.testing.Daemon;
import snowflaked.testing.Load;

/** Spring's RedisAtomicLong through Lettuce with its default settings, on the daemon's Unix socket. */
class RedisAtomicLongTest {
    private static Daemon daemon;
    private static Snowflaked other;
    private static RedisSocketConfiguration socket;
    private LettuceConnectionFactory factory;

    @BeforeAll
    static void start(@TempDir Path directory) throws Exception {
        daemon = Daemon.startIn(directory);
        other = daemon.client().build();
        socket = new RedisSocketConfiguration(daemon.socket().toString());
    }

    @AfterAll
    static void stop() {
        other.close();
        daemon.close();
    }

    @BeforeEach
    void connect() {
        factory = new LettuceConnectionFactory(socket);
        factory.start();
    }

    @AfterEach
    void disconnect() {
        factory.destroy();
    }

    @Test
    void counts() {
        RedisAtomicLong counter = new RedisAtomicLong("counts", factory);
        assertEquals(0, counter.get());
        assertEquals(1, counter.incrementAndGet());
        assertEquals(1, counter.getAndIncrement());
        assertEquals(1, counter.decrementAndGet());
        assertEquals(1, counter.getAndDecrement());
        assertEquals(10, counter.addAndGet(10));
        assertEquals(10, counter.getAndAdd(5));
        assertEquals(15, counter.getAndSet(20));
        counter.set(30);
        assertFalse(counter.compareAndSet(29, 40));
        assertTrue(counter.compareAndSet(30, 40));
        assertEquals(41, counter.updateAndGet(value -> value + 1));
        assertEquals(41, counter.getAndUpdate(value -> value + 1));
        assertEquals(44, counter.accumulateAndGet(2, Long::sum));
        assertEquals(44, counter.getAndAccumulate(2, Long::sum));
        assertEquals(
            List.of(46, 46L, 46f, 46d, (short) 46, (byte) 46, "46"),
            List.of(counter.intValue(), counter.longValue(), counter.floatValue(), counter.doubleValue(),
                counter.shortValue(), counter.byteValue(), counter.toString()));
    }

    @Test
    void expiresAndRenames() {
        RedisAtomicLong counter = new RedisAtomicLong("expires", factory, 7);
        assertEquals(DataType.STRING, counter.getType());
        assertEquals(-1, counter.getExpire());
        List<Callable<Boolean>> inAnHour = List.of(
            () -> counter.expire(1, TimeUnit.HOURS), () -> counter.expire(Duration.ofHours(1)),
            () -> counter.expireAt(Instant.now().plusSeconds(3600)),
            () -> counter.expireAt(Date.from(Instant.now().plusSeconds(3600))));
        for (Callable<Boolean> expire : inAnHour) {
            assertTrue(assertDoesNotThrow(expire::call));
            assertEquals(3600, counter.getExpire(), 120);
            assertTrue(counter.persist());
        }
        counter.rename("renamed");
        assertEquals("renamed", counter.getKey());
        assertEquals(OptionalLong.of(7), other.get("renamed"));
        assertEquals(OptionalLong.empty(), other.get("expires"));
    }

    @Test
    void onlyTheConstructorWithAValueRewinds() {
        other.set("constructed", 100);
        assertEquals(100, new RedisAtomicLong("constructed", factory).get());
        assertEquals(0, new RedisAtomicLong("constructed", factory, 0).get());
    }

    /** Returns a counter at 10 that another client takes to 12, after the event, between a WATCH and its MULTI. */
    private static RedisAtomicLong overtaken(String name, RedisConnectionFactory connections, Load.Event event) {
        return new RedisAtomicLong(name, connections, 10) {
            private static final long serialVersionUID = 1L;

            @Override
            public long get() {
                long value = super.get();
                assertDoesNotThrow(event::happen);
                assertEquals(12, other.incrementBy(name, 2));
                return value;
            }
        };
    }

    @Test
    void compareAndSetSeesAnotherWriter() {
        assertFalse(overtaken("raced", factory, () -> { }).compareAndSet(10, 11));
        assertEquals(13, other.increment("raced"));
    }

    @Test
    void compareAndSetFailsWhenLettuceReconnectsAndLosesItsWatch() {
        for (Load.Event event : List.<Load.Event>of(daemon::crashAndRestart, daemon::restart)) {
            RedisAtomicLong counter = overtaken("safe", factory, event);
            assertFalse(counter.compareAndSet(10, 11));
            assertEquals(13, counter.incrementAndGet());
        }
    }

    @Test
    void repeatsNoNumberThroughACrashUnderLoad() throws Exception {
        RedisAtomicLong counter = new RedisAtomicLong("load", factory);
        AtomicInteger calls = new AtomicInteger();
        Load.through(daemon::crashAndRestart, () -> {
            try {
                return calls.incrementAndGet() % 10 == 0 ? counter.updateAndGet(value -> value + 1) : counter.incrementAndGet();
            } catch (DataAccessException e) {
                return null;
            }
        });
    }
}
