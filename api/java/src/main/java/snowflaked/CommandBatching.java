package snowflaked;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.List;

/** Sends encoded commands one after another, and reads their replies in the same order. */
final class CommandBatching implements Batching<byte[], Resp.Reply> {
    /** Less than a socket's send buffer, so that writing never waits for a daemon that has hung. */
    private static final double MAX_BYTES = 8 << 10;

    @Override
    public double share(byte[] request) {
        return request.length / MAX_BYTES;
    }

    @Override
    public byte[] encode(List<Call<byte[], Resp.Reply>> calls) {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        calls.forEach(call -> out.writeBytes(call.request()));
        return out.toByteArray();
    }

    @Override
    public void answer(List<Call<byte[], Resp.Reply>> calls, Connection connection, Deadline until) throws IOException {
        for (Call<byte[], Resp.Reply> call : calls) {
            try {
                call.succeed(connection.read(until));
            } catch (RefusalException e) {
                call.fail(e);
            }
        }
    }
}
