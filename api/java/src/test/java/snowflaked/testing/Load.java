package snowflaked.testing;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/** Draws numbers on several threads before, during and after an event. */
public final class Load {
    private static final int THREADS = 8;
    private static final int DRAWS_EACH_SIDE = 20;

    /** Something that happens to the daemon. */
    public interface Event {
        void happen() throws Exception;
    }

    private Load() {
    }

    /** Returns all the numbers, having checked that none came twice and each thread's rose. A null draw is left out. */
    public static List<Long> through(Event event, Callable<Long> draw) throws Exception {
        ExecutorService threads = Executors.newFixedThreadPool(THREADS);
        CountDownLatch warm = new CountDownLatch(THREADS);
        AtomicBoolean over = new AtomicBoolean();
        try {
            List<Future<List<Long>>> results = new ArrayList<>();
            for (int i = 0; i < THREADS; i++) {
                results.add(threads.submit(() -> drawUntil(over, warm, draw)));
            }
            assertTrue(warm.await(2, TimeUnit.MINUTES));
            event.happen();
            over.set(true);
            List<Long> all = new ArrayList<>();
            for (Future<List<Long>> result : results) {
                List<Long> numbers = result.get(2, TimeUnit.MINUTES);
                assertTrue(numbers.stream().sorted().toList().equals(numbers), "a thread's numbers fell");
                all.addAll(numbers);
            }
            assertEquals(all.size(), new HashSet<>(all).size(), "distinct numbers");
            return all;
        } finally {
            threads.shutdownNow();
        }
    }

    private static List<Long> drawUntil(AtomicBoolean over, CountDownLatch warm, Callable<Long> draw) throws Exception {
        List<Long> numbers = new ArrayList<>();
        try {
            drawMore(numbers, DRAWS_EACH_SIDE, draw);
        } finally {
            warm.countDown();
        }
        while (!over.get()) {
            drawMore(numbers, DRAWS_EACH_SIDE, draw);
            Thread.sleep(1);
        }
        drawMore(numbers, DRAWS_EACH_SIDE, draw);
        return numbers;
    }

    private static void drawMore(List<Long> numbers, int count, Callable<Long> draw) throws Exception {
        int wanted = numbers.size() + count;
        while (numbers.size() < wanted) {
            Long number = draw.call();
            if (number == null) {
                Thread.sleep(10);
            } else {
                numbers.add(number);
            }
        }
    }
}
