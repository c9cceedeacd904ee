package snowflaked;

import java.io.IOException;
import java.util.Arrays;
import java.util.List;

/** Asks for the IDs of many calls in one request, and deals them out in the order of the calls. */
final class IdBatching implements Batching<Integer, long[]> {
    @Override
    public double share(Integer count) {
        return (double) count / Snowflaked.MAX_BATCH;
    }

    @Override
    public byte[] encode(List<Call<Integer, long[]>> calls) {
        return Resp.request("NEXTRUNS", Integer.toString(total(calls)));
    }

    @Override
    public void answer(List<Call<Integer, long[]>> calls, Connection connection, Deadline until) throws IOException {
        long[] ids;
        try {
            ids = expand(connection.read(until), total(calls));
        } catch (RefusalException e) {
            calls.forEach(call -> call.fail(e));
            return;
        }
        int dealt = 0;
        for (Call<Integer, long[]> call : calls) {
            call.succeed(calls.size() == 1 ? ids : Arrays.copyOfRange(ids, dealt, dealt + call.request()));
            dealt += call.request();
        }
    }

    private static int total(List<Call<Integer, long[]>> calls) {
        int total = 0;
        for (Call<Integer, long[]> call : calls) {
            total += call.request();
        }
        return total;
    }

    private static long[] expand(Resp.Reply runs, int total) throws IOException {
        long[] ids = new long[total];
        int filled = 0;
        for (Resp.Reply run : runs.items()) {
            if (run.items().size() != 3) {
                throw Resp.malformed();
            }
            long first = run.items().get(0).number();
            long step = run.items().get(1).number();
            long count = run.items().get(2).number();
            if (count > total - filled) {
                throw Resp.malformed();
            }
            for (int i = 0; i < count; i++) {
                ids[filled++] = first + i * step;
            }
        }
        if (filled != total) {
            throw Resp.malformed();
        }
        return ids;
    }
}
