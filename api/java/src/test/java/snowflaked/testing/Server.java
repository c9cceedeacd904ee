package snowflaked.testing;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** A server's process, which can be stopped and started again. */
public class Server implements AutoCloseable {
    private final ProcessBuilder command;
    private final ProcessBuilder probe;
    private final Path log;
    private volatile Process process;

    /** The probe is a command that succeeds once the server is ready. */
    public Server(List<String> command, List<String> probe, Path log) {
        this.command = new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(Redirect.appendTo(log.toFile()));
        this.probe = new ProcessBuilder(probe).redirectErrorStream(true).redirectOutput(Redirect.DISCARD);
        this.log = log;
    }

    public static int freePort() throws IOException {
        try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return socket.getLocalPort();
        }
    }

    /** Runs a command that must succeed, and returns its output. */
    public static String run(List<String> words) throws IOException, InterruptedException {
        Process running = new ProcessBuilder(words).redirectErrorStream(true).start();
        String output = new String(running.getInputStream().readAllBytes());
        if (running.waitFor() != 0) {
            throw new IOException(words + " failed: " + output);
        }
        return output;
    }

    public final void start() throws IOException, InterruptedException {
        process = command.start();
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(60);
        while (probe.start().waitFor() != 0) {
            if (!process.isAlive() || System.nanoTime() - deadline > 0) {
                close();
                throw new IOException("the server did not start: " + Files.readString(log));
            }
            Thread.sleep(50);
        }
    }

    public final void restart() throws IOException, InterruptedException {
        process.destroy();
        process.waitFor();
        start();
    }

    public final void crashAndRestart() throws IOException, InterruptedException {
        close();
        start();
    }

    /** Stops the process where it is, and waits until Linux shows that. */
    public final void hang() throws IOException, InterruptedException {
        signal("STOP");
        while (!Files.readString(Path.of("/proc/" + process.pid() + "/status")).contains("(stopped)")) {
            Thread.sleep(10);
        }
    }

    public final void resume() throws IOException, InterruptedException {
        signal("CONT");
    }

    private void signal(String name) throws IOException, InterruptedException {
        run(List.of("sh", "-c", "kill -" + name + " " + process.pid()));
    }

    @Override
    public final void close() {
        process.destroyForcibly().onExit().join();
    }
}
