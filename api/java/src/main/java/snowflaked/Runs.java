package snowflaked;

import java.util.Arrays;
import java.util.List;

/** Increasing numbers, held as the evenly spaced runs in which the daemon sends them. */
final class Runs {
    static final Runs EMPTY = new Runs(0);

    private final long[] firsts;
    private final long[] steps;
    /** The index of each run's first number, and then the count of all. */
    private final int[] starts;

    private Runs(int runs) {
        firsts = new long[runs];
        steps = new long[runs];
        starts = new int[runs + 1];
    }

    /** Reads a reply that must hold exactly {@code total} numbers. */
    static Runs of(Resp.Reply reply, int total) {
        Runs runs = new Runs(reply.items().size());
        for (int i = 0; i < runs.firsts.length; i++) {
            List<Resp.Reply> run = reply.items().get(i).items();
            long count = run.size() == 3 ? run.get(2).number() : 0;
            if (count <= 0 || count > total - runs.starts[i]) {
                throw malformed();
            }
            runs.firsts[i] = run.get(0).number();
            runs.steps[i] = run.get(1).number();
            runs.starts[i + 1] = runs.starts[i] + (int) count;
        }
        if (runs.size() != total) {
            throw malformed();
        }
        return runs;
    }

    private static SnowflakedException malformed() {
        return new SnowflakedException(Resp.malformed().getMessage(), null);
    }

    int size() {
        return starts[firsts.length];
    }

    long get(int index) {
        int found = Arrays.binarySearch(starts, index);
        int run = found >= 0 ? found : -found - 2;
        return firsts[run] + (index - starts[run]) * steps[run];
    }

    /** Returns how many numbers at the start follow each other with no gap. */
    int consecutive() {
        return firsts.length > 0 && steps[0] == 1 ? starts[1] : 0;
    }

    long[] toArray() {
        long[] numbers = new long[size()];
        for (int run = 0; run < firsts.length; run++) {
            for (int i = starts[run]; i < starts[run + 1]; i++) {
                numbers[i] = firsts[run] + (i - starts[run]) * steps[run];
            }
        }
        return numbers;
    }
}
