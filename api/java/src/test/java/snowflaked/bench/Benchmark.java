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
import java.util.function.LongSupplier;
import snowflaked.Snowflaked;
import snowflaked.testing.Daemon;
import snowflaked.testing.Server;

/** Measures the client beside Lettuce on Redis and Hutool's generator. The script api/java/bench runs it. */
public final class Benchmark {
    private static final int ROUNDS = 3;
    private static final int MANY = 64;

    private final long roundMillis;

    private record Contender(String name, LongSupplier draw) { }

    private Benchmark(long roundMillis) {
        this.roundMillis = roundMillis;
    }

    /** Takes a scratch directory and the length of a round in milliseconds. */
    public static void main(String[] arguments) throws Exception {
        Path directory = Path.of(arguments[0]);
        Benchmark benchmark = new Benchmark(Long.parseLong(arguments[1]));
        String socket = directory.resolve("redis.sock").toString();
        RedisClient lettuce = RedisClient.create(RedisURI.Builder.socket(socket).build());
        Server redis = new Server(
            List.of("redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", directory.toString()),
            List.of("redis-cli", "-s", socket, "PING"), directory.resolve("redis.log"));
        redis.start();
        try (redis; lettuce;
             Daemon daemon = Daemon.startIn(directory, "--slots", "4");
             Snowflaked plain = daemon.client().build();
             Snowflaked ahead = daemon.client().maxAge(Duration.ofMillis(100)).build()) {
            RedisCommands<String, String> commands = lettuce.connect().sync();
            Snowflake hutool = new Snowflake(1, 1);
            System.out.printf("%-22s %7s %12s   %-22s %12s %7s%n",
                "ours", "threads", "per second", "peer", "per second", "ratio");
            for (int threads : List.of(MANY, 1)) {
                benchmark.compare(threads,
                    new Contender("nextId", plain::nextId), new Contender("Lettuce INCR on Redis", () -> commands.incr("n")));
                benchmark.compare(threads,
                    new Contender("nextId, drawn ahead", ahead::nextId), new Contender("Hutool nextId", hutool::nextId));
            }
        }
    }

    /** The two take turns, so that a change in the machine's load falls on both. */
    private void compare(int threads, Contender ours, Contender peer) throws Exception {
        List<Double> ourRates = new ArrayList<>();
        List<Double> peerRates = new ArrayList<>();
        for (int round = 0; round <= ROUNDS; round++) {
            ourRates.add(rate(threads, ours.draw()));
            peerRates.add(rate(threads, peer.draw()));
        }
        double ourRate = medianAfterWarmUp(ourRates);
        double peerRate = medianAfterWarmUp(peerRates);
        System.out.printf("%-22s %7d %,12.0f   %-22s %,12.0f %6.1fx%n",
            ours.name(), threads, ourRate, peer.name(), peerRate, ourRate / peerRate);
    }

    private static double medianAfterWarmUp(List<Double> rates) {
        return rates.stream().skip(1).sorted().toList().get(ROUNDS / 2);
    }

    private double rate(int threads, LongSupplier draw) throws Exception {
        CountDownLatch start = new CountDownLatch(1);
        AtomicBoolean over = new AtomicBoolean();
        List<FutureTask<Long>> counts = new ArrayList<>();
        for (int i = 0; i < threads; i++) {
            counts.add(new FutureTask<>(() -> {
                start.await();
                return drawUntil(over, draw);
            }));
            new Thread(counts.get(i)).start();
        }
        long began = System.nanoTime();
        start.countDown();
        Thread.sleep(roundMillis);
        over.set(true);
        long total = 0;
        for (FutureTask<Long> count : counts) {
            total += count.get();
        }
        return total * 1e9 / (System.nanoTime() - began);
    }

    private static long drawUntil(AtomicBoolean over, LongSupplier draw) {
        long count = 0;
        for (long last = 0; !over.get(); count++) {
            long number = draw.getAsLong();
            if (number <= last) {
                throw new IllegalStateException(number + " came after " + last);
            }
            last = number;
        }
        return count;
    }
}
