package snowflaked.bench;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import snowflaked.testing.Daemon;

/** Measures the client beside its peers. The script api/java/bench runs it. */
public final class Benchmark {
    /** One side of a comparison. A round returns how much work it did a second. */
    record Contender(String name, Callable<Double> round) { }

    private Benchmark() {
    }

    /** Takes a scratch directory and the names of the parts to run. */
    public static void main(String[] arguments) throws Exception {
        Path directory = Path.of(arguments[0]);
        try (Daemon daemon = Daemon.startIn(directory, "--slots", "4")) {
            System.out.printf("%-36s %12s   %-22s %12s %7s%n", "ours", "per second", "peer", "per second", "ratio");
            for (String part : List.of(arguments).subList(1, arguments.length)) {
                switch (part) {
                    case "ids" -> Draws.ids(daemon, directory);
                    case "sequences" -> Draws.sequences(daemon);
                    case "inserts" -> Inserts.run(daemon);
                    default -> throw new IllegalArgumentException(part + " is not one of ids, sequences and inserts");
                }
            }
        }
    }

    /** The two take turns, so that a change in the machine's load falls on both. The first third of the rounds warm up. */
    static void compare(int rounds, Contender ours, Contender peer) throws Exception {
        List<Double> ourRates = new ArrayList<>();
        List<Double> peerRates = new ArrayList<>();
        for (int round = 0; round < rounds; round++) {
            ourRates.add(ours.round().call());
            peerRates.add(peer.round().call());
        }
        double ourRate = median(ourRates.subList(rounds / 3, rounds));
        double peerRate = median(peerRates.subList(rounds / 3, rounds));
        System.out.printf("%-36s %,12.0f   %-22s %,12.0f %7.2f%n",
            ours.name(), ourRate, peer.name(), peerRate, ourRate / peerRate);
    }

    private static double median(List<Double> rates) {
        return rates.stream().sorted().toList().get(rates.size() / 2);
    }
}
