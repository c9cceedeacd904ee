package snowflaked;

import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.net.ssl.SSLContext;

/** The settings of a {@link Snowflaked} client. All are optional. */
public final class SnowflakedBuilder {
    private static final Pattern ADDRESS = Pattern.compile("([^\\s:/@]+|\\[[^\\s\\]]+]):(\\d{1,5})");
    private static final Duration LONGEST = Duration.ofDays(365);
    private static final Duration KEY_MAX_AGE = Duration.ofMillis(10);
    private static final String FALLBACK_VARIABLE = "SNOWFLAKED_FALLBACK_ADDRESSES";

    private final Map<String, String> environment;
    private Path socket;
    private InetSocketAddress address;
    private List<InetSocketAddress> fallbacks;
    private SSLContext tls;
    private byte[] login;
    private Duration patience = Duration.ofSeconds(5);
    private Duration maxAge = Duration.ZERO;
    private Duration keyMaxAge = KEY_MAX_AGE;
    private Duration sequenceMaxAge = Duration.ZERO;

    SnowflakedBuilder(Map<String, String> environment) {
        this.environment = environment;
    }

    /** Names the daemon's Unix socket. By default it is {@code $SNOWFLAKED_SOCKET}, the system's, or else the user's. */
    public SnowflakedBuilder socket(Path path) {
        socket = Objects.requireNonNull(path, "the socket");
        return this;
    }

    /** Connects over TCP to the daemon's {@code --listen} address, given as {@code host:port}. That needs a login. */
    public SnowflakedBuilder address(String hostAndPort) {
        address = parse("the address", hostAndPort);
        return this;
    }

    /**
     * Names other daemons <b>of the same cluster</b>, which are tried in order while the first is away or refusing.
     * They get the same login and TLS. With no socket and no address, the default is {@code $SNOWFLAKED_FALLBACK_ADDRESSES}.
     */
    public SnowflakedBuilder fallbackAddresses(String... hostsAndPorts) {
        fallbacks = parseList("each fallback address", String.join(",", hostsAndPorts));
        return this;
    }

    /** Uses TLS on the addresses. A daemon's certificate must be for its address's host, and trusted by the context. */
    public SnowflakedBuilder tls(SSLContext context) {
        tls = Objects.requireNonNull(context, "the TLS context");
        return this;
    }

    /** Logs in as a user of the daemon's {@code --users-file}. */
    public SnowflakedBuilder login(String user, String password) {
        login = Resp.request("AUTH", Objects.requireNonNull(user, "the user"), Objects.requireNonNull(password, "the password"));
        return this;
    }

    /** Sets the longest that a call may take, with all its retries. The default is five seconds. */
    public SnowflakedBuilder patience(Duration longest) {
        patience = within("the patience", longest, Duration.ofMillis(1));
        return this;
    }

    /**
     * Lets the client return IDs that were drawn up to this long before the call. They are unique and increase within
     * the client, but may be below those that another process got a moment earlier. Zero draws none ahead.
     * By default only {@link Keys the adapters' keys} are drawn ahead, by 10 ms.
     */
    public SnowflakedBuilder maxAge(Duration oldest) {
        maxAge = within("the maximum age", oldest, Duration.ZERO);
        keyMaxAge = maxAge;
        return this;
    }

    /**
     * Lets the client return sequence numbers that were drawn up to this long before the call. A floor that is set
     * elsewhere binds this client only after that long, and unused numbers leave gaps. The default, zero, draws none ahead.
     * The numbers increase within the client, but above ten million a second only within each thread.
     */
    public SnowflakedBuilder sequenceMaxAge(Duration oldest) {
        sequenceMaxAge = within("the maximum age of sequences", oldest, Duration.ZERO);
        return this;
    }

    /** Returns the client. It does not connect yet. */
    public Snowflaked build() {
        List<InetSocketAddress> others = fallbacks != null ? fallbacks : defaultFallbacks();
        if (socket != null && address != null) {
            throw new IllegalArgumentException("give a socket or an address, not both");
        }
        if (tls != null && address == null && others.isEmpty()) {
            throw new IllegalArgumentException("TLS needs an address; a Unix socket has none");
        }
        if (login == null && !others.isEmpty()) {
            throw new IllegalArgumentException("fallback addresses, as in " + FALLBACK_VARIABLE + ", need a user and password");
        }
        return build(
            new DaemonEndpoint(socket, address, tls, login),
            others.stream().<Endpoint>map(other -> new DaemonEndpoint(null, other, tls, login)).toList());
    }

    Snowflaked build(Endpoint first, List<Endpoint> others) {
        return new Snowflaked(new Settings(first, others, patience, maxAge, keyMaxAge, sequenceMaxAge));
    }

    /** A daemon that the program names may be of another cluster than the variable's. */
    private List<InetSocketAddress> defaultFallbacks() {
        String list = environment.get(FALLBACK_VARIABLE);
        return list == null || socket != null || address != null ? List.of() : parseList("each of " + FALLBACK_VARIABLE, list);
    }

    private static List<InetSocketAddress> parseList(String what, String list) {
        return Stream.of(list.split(",")).filter(item -> !item.isBlank()).map(item -> parse(what, item)).toList();
    }

    private static InetSocketAddress parse(String what, String hostAndPort) {
        Matcher parts = ADDRESS.matcher(hostAndPort.strip());
        if (!parts.matches()) {
            // The text is not quoted, since a URL given by mistake may hold a password.
            throw new IllegalArgumentException(what + " must be host:port, with an IPv6 host in brackets");
        }
        return InetSocketAddress.createUnresolved(parts.group(1), Integer.parseInt(parts.group(2)));
    }

    private static Duration within(String what, Duration value, Duration least) {
        if (value.compareTo(least) < 0 || value.compareTo(LONGEST) > 0) {
            throw new IllegalArgumentException(what + " must be from " + least.toMillis() + " ms to a year, not " + value);
        }
        return value;
    }
}
