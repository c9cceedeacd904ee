package snowflaked;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import com.sun.security.auth.module.UnixSystem;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Finds the daemon's socket where the command line and the Go client look for it. */
record SocketFinder(Map<String, String> environment, Path systemSocket) {
    private static final int WRITABLE_BY_OTHERS = 0022;

    static SocketFinder ofThisProcess() {
        return new SocketFinder(System.getenv(), Path.of("/run/snowflaked/ids.sock"));
    }

    Path find() throws IOException {
        Optional<Path> named = variable("SNOWFLAKED_SOCKET");
        if (named.isPresent()) {
            return named.get();
        }
        // The system's comes first, even if it cannot be seen, because a private daemon's IDs can collide with a cluster's.
        if (!Files.notExists(systemSocket)) {
            return systemSocket;
        }
        if (!systemSocket.getFileSystem().supportedFileAttributeViews().contains("unix")) {
            throw new SnowflakedException("this system has no usual place for the socket; name a socket or an address", null);
        }
        long user = userId();
        List<Path> directories = new ArrayList<>();
        variable("XDG_RUNTIME_DIR").ifPresent(runtime -> directories.add(runtime.resolve("snowflaked")));
        directories.add(variable("TMPDIR").orElse(Path.of("/tmp")).resolve("snowflaked-" + user));
        for (Path directory : directories) {
            Path socket = directory.resolve("ids.sock");
            if (Files.exists(socket)) {
                checkPrivate(directory, user);
                return socket;
            }
        }
        throw new NoSuchFileException("no socket at " + systemSocket + " or in " + directories);
    }

    private Optional<Path> variable(String name) {
        return Optional.ofNullable(environment.get(name)).filter(value -> !value.isEmpty()).map(Path::of);
    }

    private static void checkPrivate(Path directory, long user) throws IOException {
        int mode = (int) Files.getAttribute(directory, "unix:mode", NOFOLLOW_LINKS);
        if (!Files.isDirectory(directory, NOFOLLOW_LINKS) || owner(directory) != user || (mode & WRITABLE_BY_OTHERS) != 0) {
            throw new SnowflakedException(
                directory + " is not a directory private to this user; remove it or name another socket", null);
        }
    }

    /** Java 17's UnixSystem says 0 for a user who is not in /etc/passwd, as in many containers, so Linux is asked directly. */
    static long userId() throws IOException {
        Path process = Path.of("/proc/self");
        return Files.exists(process) ? owner(process) : new UnixSystem().getUid();
    }

    private static long owner(Path path) throws IOException {
        return Integer.toUnsignedLong((int) Files.getAttribute(path, "unix:uid"));
    }
}
