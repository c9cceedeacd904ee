package snowflaked.redis;

import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.redisson.Redisson;
import org.redisson.api.RAtomicLong;
import org.redisson.api.RedissonClient;
import org.redisson.client.RedisException;
import org.redisson.config.Config;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.support.atomic.RedisAtomicLong;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.Transaction;
import redis.clients.jedis.exceptions.JedisConnectionException;
import snowflaked.testing.Daemon;
import snowflaked.testing.Server;

/** What docs/java.md says of Redis clients over TCP. */
class OtherClientsTest {
    private static Daemon daemon;
    private static int port;

    @BeforeAll
    static void start(@TempDir Path directory) throws Exception {
        port = Server.freePort();
        daemon = Daemon.startWithUsers(directory, port, "user app on >secret ~* +@all\n");
    }

    @AfterAll
    static void stop() {
        daemon.close();
    }

    @Test
    void lettuceLogsIn() {
        RedisStandaloneConfiguration address = new RedisStandaloneConfiguration("127.0.0.1", port);
        address.setUsername("app");
        address.setPassword("secret");
        LettuceConnectionFactory factory = new LettuceConnectionFactory(address);
        factory.start();
        try {
            assertEquals(5, new RedisAtomicLong("lettuce", factory).updateAndGet(value -> value + 5));
        } finally {
            factory.destroy();
        }
    }

    private static Jedis jedis() {
        var config = DefaultJedisClientConfig.builder().user("app").password("secret").timeoutMillis(60_000).build();
        return new Jedis(new HostAndPort("127.0.0.1", port), config);
    }

    private static List<Object> setInATransaction(Jedis jedis, String value) {
        Transaction transaction = jedis.multi();
        transaction.set("jedis", value);
        return transaction.exec();
    }

    @Test
    void jedisCountsAndFailsWhenItLosesAWatch() throws Exception {
        try (Jedis jedis = jedis()) {
            assertTrue(Long.parseLong(new String((byte[]) jedis.sendCommand("NEXTID"::getBytes))) > 0);
            assertEquals(1, jedis.incr("jedis"));
            jedis.watch("jedis");
            assertEquals(List.of("OK"), setInATransaction(jedis, "10"));
        }
        Jedis broken = jedis();
        broken.watch("jedis");
        daemon.crashAndRestart();
        assertThrows(JedisConnectionException.class, () -> {
            try (broken) {
                setInATransaction(broken, "0");
            }
        });
        try (Jedis jedis = jedis()) {
            assertEquals("10", jedis.get("jedis"));
        }
    }

    /** Redisson repeats a script without end if its refusal begins with "ERR unknown command". */
    @Test
    void redissonCountsButHasNoScripts() {
        Config config = new Config();
        config.useSingleServer().setAddress("redis://127.0.0.1:" + port).setUsername("app").setPassword("secret")
            .setRetryAttempts(0).setTimeout(60_000).setConnectTimeout(60_000);
        RedissonClient redisson = Redisson.create(config);
        try {
            RAtomicLong counter = redisson.getAtomicLong("redisson");
            counter.set(10);
            assertEquals(11, counter.incrementAndGet());
            assertEquals(11, counter.getAndIncrement());
            assertEquals(11, counter.decrementAndGet());
            assertEquals(11, counter.getAndDecrement());
            assertEquals(15, counter.addAndGet(5));
            assertEquals(15, counter.getAndAdd(5));
            assertEquals(20, counter.getAndSet(30));
            Map<String, Executable> scripted = Map.of(
                "compareAndSet", () -> counter.compareAndSet(30, 0),
                "getAndDelete", counter::getAndDelete,
                "setIfLess", () -> counter.setIfLess(100, 0),
                "setIfGreater", () -> counter.setIfGreater(0, 0),
                "expire", () -> counter.expire(Duration.ofHours(1)),
                "RLock", () -> redisson.getLock("lock").tryLock());
            assertAll(scripted.entrySet().stream().map(call -> () -> {
                String message = assertThrows(RedisException.class, call.getValue(), call.getKey()).getMessage();
                assertTrue(message.contains("no scripts"), message);
            }));
            assertEquals(30, counter.get());
            assertTrue(counter.delete());
        } finally {
            redisson.shutdown();
        }
    }
}
