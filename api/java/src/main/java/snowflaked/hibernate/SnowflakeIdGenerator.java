package snowflaked.hibernate;

import java.util.EnumSet;
import org.hibernate.HibernateException;
import org.hibernate.engine.spi.SharedSessionContractImplementor;
import org.hibernate.generator.BeforeExecutionGenerator;
import org.hibernate.generator.EventType;
import org.hibernate.generator.EventTypeSets;
import snowflaked.Snowflaked;

/** The generator behind {@link SnowflakeId}. */
public final class SnowflakeIdGenerator implements BeforeExecutionGenerator {
    /** The Hibernate setting whose value is the {@link Snowflaked} to use. Without it, a client with the defaults is used. */
    public static final String CLIENT_SETTING = "snowflaked.client";

    private static final long serialVersionUID = 1L;
    private static final Snowflaked DEFAULT_CLIENT = Snowflaked.create();

    @Override
    public Object generate(SharedSessionContractImplementor session, Object entity, Object current, EventType event) {
        Object setting = session.getFactory().getProperties().getOrDefault(CLIENT_SETTING, DEFAULT_CLIENT);
        if (!(setting instanceof Snowflaked client)) {
            throw new HibernateException(CLIENT_SETTING + " must be a Snowflaked object, not a " + setting.getClass().getName());
        }
        Class<?> type = session.getEntityPersister(null, entity).getIdentifierType().getReturnedClass();
        if (type == Long.class) {
            return client.nextId();
        }
        if (type == String.class) {
            return Long.toString(client.nextId());
        }
        throw new HibernateException(
            "@SnowflakeId needs a long, Long or String, but " + entity.getClass().getName() + " has " + type.getName());
    }

    @Override
    public EnumSet<EventType> getEventTypes() {
        return EventTypeSets.INSERT_ONLY;
    }
}
