package snowflaked.bench;

import cn.hutool.core.lang.Snowflake;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.api.sync.RedisCommands;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongUnaryOperator;
import me.ahoo.cosid.segment.IdSegmentDistributor;
import me.ahoo.cosid.segment.SegmentChainId;
import snowflaked.Snowflaked;
import snowflaked.bench.Benchmark.Contender;
import snowflaked.testing.Daemon;
import snowflaked.testing.Server;

/** Threads that do nothing but draw numbers, and check that they rise. */
final class Draws {
    private static final int ROUNDS = 13;
    private static final long ROUND_MILLIS = 250;
    private static final List<Integer> THREADS = List.of(1, 64);
    /** A sequence's number costs less than a call through an interface, so each side has a loop of its own. */
    private static final int LOOP = 1000;

    /** Large segments from memory, which is CosId's best case. */
    private static final class MemorySegments implements IdSegmentDistributor {
        private final AtomicLong highest = new AtomicLong();

        @Override
        public String getNamespace() {
            return "bench";
        }

        @Override
        public String getName() {
            return "tickets";
        }

        @Override
        public long getStep() {
            return 1_000_000;
        }

        @Override
        public long nextMaxId(long step) {
            return highest.addAndGet(step);
        }
    }

    private Draws() {
    }

    static void ids(Daemon daemon, Path directory) throws Exception {
        String socket = directory.resolve("redis.sock").toString();
        RedisClient lettuce = RedisClient.create(RedisURI.Builder.socket(socket).build());
        Server redis = new Server(
            List.of("redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", directory.toString()),
            List.of("redis-cli", "-s", socket, "PING"), directory.resolve("redis.log"));
        redis.start();
        try (redis; lettuce;
             Snowflaked plain = daemon.client().build();
             Snowflaked ahead = daemon.client().maxAge(Duration.ofMillis(100)).build()) {
            RedisCommands<String, String> commands = lettuce.connect().sync();
            Snowflake hutool = new Snowflake(1, 1);
            for (int threads : THREADS) {
                Benchmark.compare(ROUNDS,
                    contender("nextId, threads: " + threads, threads, 1, last -> above(last, plain.nextId())),
                    contender("Lettuce INCR on Redis", threads, 1, last -> above(last, commands.incr("n"))));
                Benchmark.compare(ROUNDS,
                    contender("nextId ahead, threads: " + threads, threads, 1, last -> above(last, ahead.nextId())),
                    contender("Hutool nextId", threads, 1, last -> above(last, hutool.nextId())));
            }
        }
    }

    static void sequences(Daemon daemon) throws Exception {
        AtomicLong bare = new AtomicLong();
        try (Snowflaked client = daemon.client().sequenceMaxAge(Duration.ofSeconds(1)).build();
             SegmentChainId cosId = new SegmentChainId(new MemorySegments())) {
            for (int threads : THREADS) {
                Benchmark.compare(ROUNDS,
                    contender("nextSequence ahead, threads: " + threads, threads, LOOP, last -> loop(client, last)),
                    contender("CosId SegmentChainId", threads, LOOP, last -> loop(cosId, last)));
                Benchmark.compare(ROUNDS,
                    contender("nextSequence ahead, threads: " + threads, threads, LOOP, last -> loop(client, last)),
                    contender("a bare atomic add", threads, LOOP, last -> loop(bare, last)));
            }
        }
    }

    private static long loop(Snowflaked client, long before) {
        long last = before;
        for (int i = 0; i < LOOP; i++) {
            last = above(last, client.nextSequence("tickets"));
        }
        return last;
    }

    private static long loop(SegmentChainId cosId, long before) {
        long last = before;
        for (int i = 0; i < LOOP; i++) {
            last = above(last, cosId.generate());
        }
        return last;
    }

    private static long loop(AtomicLong bare, long before) {
        long last = before;
        for (int i = 0; i < LOOP; i++) {
            last = above(last, bare.incrementAndGet());
        }
        return last;
    }

    private static long above(long last, long number) {
        if (number <= last) {
            throw new IllegalStateException(number + " came after " + last);
        }
        return number;
    }

    /** A step takes the thread's last number, draws so many more, and returns the last of them. */
    private static Contender contender(String name, int threads, int drawsInAStep, LongUnaryOperator step) {
        return new Contender(name, () -> drawsInAStep * stepsASecond(threads, step));
    }

    private static double stepsASecond(int threads, LongUnaryOperator step) throws Exception {
        CountDownLatch start = new CountDownLatch(1);
        AtomicBoolean over = new AtomicBoolean();
        List<FutureTask<Long>> counts = new ArrayList<>();
        for (int i = 0; i < threads; i++) {
            counts.add(new FutureTask<>(() -> {
                start.await();
                long count = 0;
                for (long last = 0; !over.get(); count++) {
                    last = step.applyAsLong(last);
                }
                return count;
            }));
            new Thread(counts.get(i)).start();
        }
        long began = System.nanoTime();
        start.countDown();
        Thread.sleep(ROUND_MILLIS);
        over.set(true);
        long total = 0;
        for (FutureTask<Long> count : counts) {
            total += count.get();
        }
        return total * 1e9 / (System.nanoTime() - began);
    }
}
