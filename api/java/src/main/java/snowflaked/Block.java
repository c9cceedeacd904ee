package snowflaked;

import java.util.concurrent.atomic.AtomicLongArray;

/** The numbers of one reply, from which any number of threads take. */
final class Block {
    /** Stands for no number. IDs and sequence numbers are never negative. */
    static final long NONE = -1;

    /** The count is in the middle of an array, so that it shares no cache line with what callers only read. */
    private static final int MIDDLE = 16;

    private final AtomicLongArray taken = new AtomicLongArray(2 * MIDDLE);
    private final Runs runs;
    private final long first;
    private final int consecutive;
    private final long askedAt;
    private final long openedAt = System.nanoTime();
    private final boolean portioned;
    private volatile boolean young;

    /** {@code askedAt} is read before the request leaves, so an age is never understated. */
    Block(Runs runs, long askedAt, long youthNanos, boolean portioned) {
        this.runs = runs;
        this.consecutive = runs.consecutive();
        this.first = consecutive > 0 ? runs.get(0) : NONE;
        this.askedAt = askedAt;
        this.portioned = portioned && consecutive == runs.size();
        this.young = openedAt - askedAt < youthNanos;
    }

    /** Returns the next number, or {@link #NONE}. */
    long take() {
        return get(reserve(1));
    }

    /** Returns the first of so many indexes, which nobody else gets. They may lie past the end. */
    long reserve(int count) {
        return taken.getAndAdd(MIDDLE, count);
    }

    /** Returns the number at a reserved index, or {@link #NONE}. */
    long get(long index) {
        if (index < consecutive) {
            return first + index;
        }
        return index < runs.size() ? runs.get((int) index) : NONE;
    }

    /** Returns how many of so many indexes, from the given one on, have a number. */
    long countFrom(long index, int count) {
        return Math.max(Math.min(runs.size() - index, count), 0);
    }

    long used() {
        return Math.min(taken.get(MIDDLE), runs.size());
    }

    long askedAt() {
        return askedAt;
    }

    long openedAt() {
        return openedAt;
    }

    /** Reports whether the block is far enough from its maximum age to be used without a look at the clock. */
    boolean isYoung() {
        return young;
    }

    /** Reports whether threads may take a {@link Portion}, which needs numbers with no gap between them. */
    boolean isPortioned() {
        return portioned && young;
    }

    void endYouth() {
        young = false;
    }
}
