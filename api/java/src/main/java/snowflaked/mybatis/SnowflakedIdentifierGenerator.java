package snowflaked.mybatis;

import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import snowflaked.Keys;
import snowflaked.Snowflaked;

/** Gives MyBatis-Plus the IDs for {@code IdType.ASSIGN_ID}. */
public final class SnowflakedIdentifierGenerator implements IdentifierGenerator {
    private final Snowflaked client;

    /** The caller goes on owning the client. */
    public SnowflakedIdentifierGenerator(Snowflaked client) {
        this.client = client;
    }

    @Override
    public Long nextId(Object entity) {
        return Keys.next(client);
    }
}
