package snowflaked;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntFunction;

/**
 * Keeps a stock of IDs, or of one sequence's numbers, that are no older than a maximum age. Blocks are used in the order
 * in which they were drawn, so the numbers increase. Only calls start refills, so an idle client draws nothing.
 */
final class DrawAhead {
    /** A block is sized to last this part of the maximum age, so that it is still fresh when its turn comes. */
    private static final double BLOCK_LIFE = 1.0 / 6;
    /** One burst says little about demand, and numbers that are drawn and not used are lost to the host. */
    private static final int MAX_GROWTH = 4;
    /** Ten million numbers a second. Above that, a {@link Portion} is worth the loss of order between threads. */
    private static final double PORTIONS_ABOVE_PER_NANO = 0.01;

    private record Refill(Call<byte[], Resp.Reply> call, int count, long askedAt) { }

    /** How many numbers callers have used in how long. */
    private record Usage(double count, double nanos) {
        double perNano() {
            return count / nanos;
        }
    }

    private final Pipeline<byte[], Resp.Reply> pipeline;
    private final IntFunction<byte[]> request;
    private final long maxAgeNanos;
    private final long youthNanos;
    private final List<Refill> refills = new ArrayList<>();
    private final AtomicInteger waiters = new AtomicInteger();
    private volatile Block current = new Block(Runs.EMPTY, System.nanoTime(), 0, false);
    private volatile boolean retired;
    private Usage earlier = new Usage(0, 0);

    /** The request asks for a count of numbers as runs. With a youth above zero, a timer must call {@link #review}. */
    DrawAhead(Pipeline<byte[], Resp.Reply> pipeline, IntFunction<byte[]> request, long maxAgeNanos, long youthNanos) {
        this.pipeline = pipeline;
        this.request = request;
        this.maxAgeNanos = maxAgeNanos;
        this.youthNanos = youthNanos;
    }

    /** Returns a number from the stock, or {@link Block#NONE}. */
    long poll() {
        Block block = current;
        return block.isYoung() ? block.take() : takeFrom(block, System.nanoTime());
    }

    Block current() {
        return current;
    }

    /** Waits for a refill if it has to, for a call that began at the given time. Only a retired stock returns none. */
    long take(long began, Deadline until) throws IOException {
        waiters.incrementAndGet();
        try {
            while (!retired) {
                Block block = current;
                long number = takeFrom(block, began);
                if (number != Block.NONE) {
                    return number;
                }
                Refill refill = refillAfter(block, began, until);
                if (refill != null) {
                    open(refill, refill.call().await(until), until);
                }
            }
            return Block.NONE;
        } finally {
            waiters.decrementAndGet();
        }
    }

    /** Ends the youth of a block that has outlived it, and reports whether the stock is stale and unwanted. */
    boolean review() {
        Block block = current;
        long age = System.nanoTime() - block.askedAt();
        if (age >= youthNanos) {
            block.endYouth();
        }
        return age > maxAgeNanos && waiters.get() == 0;
    }

    /** Stops the refills, so that a successor's numbers are all above this stock's. */
    synchronized void retire() {
        retired = true;
        current.endYouth();
    }

    private long takeFrom(Block block, long began) {
        return isTooOld(block.askedAt(), began) ? Block.NONE : block.take();
    }

    private boolean isTooOld(long askedAt, long began) {
        return began - askedAt > maxAgeNanos;
    }

    /** Returns the refill that follows a spent block, or null if the caller should look again. */
    private synchronized Refill refillAfter(Block spent, long began, Deadline until) {
        if (current != spent || retired) {
            return null;
        }
        refills.removeIf(refill -> refill.call().hasFailed());
        // One that is too old for this caller stays, since earlier callers may be waiting for it.
        for (Refill refill : refills) {
            if (!isTooOld(refill.askedAt(), began)) {
                return refill;
            }
        }
        // After a pause the demand says nothing, and the last burst is the best guess at the next.
        long expected = Math.max(demand(usage()), spent.used());
        order((int) Math.min(Math.max(expected, waiters.get()), Snowflaked.MAX_BATCH), until);
        return refills.get(refills.size() - 1);
    }

    private synchronized void open(Refill refill, Resp.Reply reply, Deadline until) {
        int position = refills.indexOf(refill);
        if (position < 0 || retired) {
            return; // Another caller has opened it, or one with higher numbers.
        }
        refills.subList(0, position + 1).clear();
        earlier = usage();
        int demand = demand(earlier);
        current.endYouth();
        boolean portioned = earlier.perNano() > PORTIONS_ABOVE_PER_NANO;
        current = new Block(Runs.of(reply, refill.count()), refill.askedAt(), youthNanos, portioned);
        // Twice the demand is kept on order, so the daemon has a request in hand while callers use up a block.
        int requests = (demand + Snowflaked.MAX_BATCH - 1) / Snowflaked.MAX_BATCH;
        if (refills.size() <= requests) {
            while (refills.size() < 2 * requests) {
                order(demand / requests, until);
            }
        }
    }

    /**
     * Adds the current block to the earlier ones, which fade. One block alone would show only a burst or only a pause,
     * as an ORM draws keys and then flushes. A pause above the maximum age starts the measure anew.
     */
    private Usage usage() {
        double nanos = Math.max(System.nanoTime() - current.openedAt(), 1);
        double kept = earlier.nanos() > maxAgeNanos ? 0 : Math.max(1 - nanos / maxAgeNanos, 0);
        return new Usage(earlier.count() * kept + current.used(), earlier.nanos() * kept + nanos);
    }

    /** Returns how many numbers callers would use in a block's life. */
    private int demand(Usage usage) {
        return (int) Math.min(usage.perNano() * maxAgeNanos * BLOCK_LIFE, current.used() * MAX_GROWTH);
    }

    private void order(int count, Deadline until) {
        Refill refill = new Refill(new Call<>(request.apply(count), until), count, System.nanoTime());
        refills.add(refill);
        pipeline.enqueue(refill.call());
    }
}
