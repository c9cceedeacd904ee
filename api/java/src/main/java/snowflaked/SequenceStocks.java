package snowflaked;

import java.io.IOException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;

/** A stock for each sequence in use. Reading the clock costs far more than taking a number, so a timer ages them. */
final class SequenceStocks {
    private static final long MIN_TICK_NANOS = TimeUnit.MILLISECONDS.toNanos(25);

    private final ConcurrentHashMap<String, DrawAhead> stocks = new ConcurrentHashMap<>();
    private final ThreadLocal<Portion> portions = ThreadLocal.withInitial(Portion::new);
    private final Function<String, Pipeline<byte[], Resp.Reply>> pipelines;
    private final long maxAgeNanos;
    private final long youthNanos;
    private final ScheduledExecutorService timer;

    SequenceStocks(Function<String, Pipeline<byte[], Resp.Reply>> pipelines, long maxAgeNanos, ThreadFactory threads) {
        this.pipelines = pipelines;
        this.maxAgeNanos = maxAgeNanos;
        long tick = Math.max(maxAgeNanos / 4, MIN_TICK_NANOS);
        // The timer takes up to one tick to notice, and may be another tick late.
        youthNanos = maxAgeNanos - 2 * tick;
        timer = Executors.newSingleThreadScheduledExecutor(threads);
        timer.scheduleAtFixedRate(this::review, tick, tick, TimeUnit.NANOSECONDS);
    }

    /** Returns a number from the sequence's stock, or {@link Block#NONE}. */
    long poll(String name) {
        Portion portion = portions.get();
        long number = portion.take(name);
        return number != Block.NONE ? number : pollShared(name, portion);
    }

    private long pollShared(String name, Portion portion) {
        DrawAhead stock = stocks.get(name);
        if (stock == null) {
            return Block.NONE;
        }
        Block block = stock.current();
        return block.isPortioned() && !portion.isInUse() ? portion.renew(name, block) : stock.poll();
    }

    /** Waits for a refill if it has to, for a call that began at the given time. */
    long take(String name, long began, Deadline until) throws IOException {
        long number = Block.NONE;
        while (number == Block.NONE) {
            number = stocks.computeIfAbsent(name, this::newStock).take(began, until);
        }
        return number;
    }

    /** Keeps later calls from getting what has been drawn so far. */
    void drop(String name) {
        stocks.computeIfPresent(name, (key, stock) -> {
            stock.retire();
            return null;
        });
    }

    void close() {
        timer.shutdownNow();
        stocks.keySet().forEach(this::drop);
    }

    private DrawAhead newStock(String name) {
        return new DrawAhead(
            pipelines.apply(name), count -> Resp.request("NEXTSEQ", name, Integer.toString(count), "RUNS"),
            maxAgeNanos, youthNanos);
    }

    private void review() {
        stocks.forEach((name, stock) -> {
            if (stock.review()) {
                drop(name);
            }
        });
    }
}
