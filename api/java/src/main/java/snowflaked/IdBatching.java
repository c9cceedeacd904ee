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
            ids = Runs.of(connection.read(until), total(calls)).toArray();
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
}
