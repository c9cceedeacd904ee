package snowflaked;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.net.ProtocolException;
import java.util.ArrayList;
import java.util.List;

/** Writes requests and reads replies in RESP2. */
final class Resp {
    private static final int MAX_TEXT = 1 << 17;
    private static final int MAX_DEPTH = 2;

    /** A number or a string is {@code text}, an array is {@code items}, and a missing value has null for its text. */
    record Reply(String text, List<Reply> items) {
        long number() {
            try {
                return Long.parseLong(text);
            } catch (NumberFormatException e) {
                throw new SnowflakedException("the reply has " + text + " where a number belongs; is this snowflaked?", e);
            }
        }
    }

    interface Source {
        int read(byte[] into) throws IOException;
    }

    private final Source in;
    private final byte[] buffer = new byte[16 << 10];
    private int position;
    private int end;

    Resp(Source in) {
        this.in = in;
    }

    static byte[] request(String... words) {
        StringBuilder out = new StringBuilder().append('*').append(words.length).append("\r\n");
        for (String word : words) {
            out.append('$').append(word.getBytes(UTF_8).length).append("\r\n").append(word).append("\r\n");
        }
        return out.toString().getBytes(UTF_8);
    }

    static ProtocolException malformed() {
        return new ProtocolException("the reply is malformed; is this snowflaked's ids.sock, or its --listen address?");
    }

    /** Reads one reply. After a {@link RefusalException} the next reply can still be read. */
    Reply read() throws IOException {
        int kind = readByte();
        if (kind == '-') {
            throw new RefusalException(readLine(), null);
        }
        return read(kind, 0);
    }

    private Reply read(int kind, int depth) throws IOException {
        return switch (kind) {
            case '+', ':' -> new Reply(readLine(), List.of());
            // The only strings that this client asks for are numbers, so each is one line.
            case '$' -> new Reply(readLength() < 0 ? null : readLine(), List.of());
            case '*' -> new Reply(null, readItems(depth + 1));
            default -> throw malformed();
        };
    }

    private List<Reply> readItems(int depth) throws IOException {
        int length = readLength();
        if (depth > MAX_DEPTH || length > Snowflaked.MAX_BATCH) {
            throw malformed();
        }
        List<Reply> items = new ArrayList<>();
        while (items.size() < length) {
            items.add(read(readByte(), depth));
        }
        return items;
    }

    private int readLength() throws IOException {
        try {
            return Integer.parseInt(readLine());
        } catch (NumberFormatException e) {
            throw malformed();
        }
    }

    private String readLine() throws IOException {
        ByteArrayOutputStream line = new ByteArrayOutputStream();
        for (int next = readByte(); next != '\r'; next = readByte()) {
            if (line.size() == MAX_TEXT) {
                throw malformed();
            }
            line.write(next);
        }
        if (readByte() != '\n') {
            throw malformed();
        }
        return line.toString(UTF_8);
    }

    private int readByte() throws IOException {
        if (position == end) {
            position = 0;
            end = in.read(buffer);
        }
        if (end < 0) {
            throw new EOFException("the daemon closed the connection");
        }
        return buffer[position++];
    }
}
