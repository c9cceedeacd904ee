package snowflaked.hibernate;

import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.util.EnumSet;
import org.hibernate.HibernateException;
import org.hibernate.engine.config.spi.ConfigurationService;
import org.hibernate.engine.spi.SharedSessionContractImplementor;
import org.hibernate.generator.AnnotationBasedGenerator;
import org.hibernate.generator.BeforeExecutionGenerator;
import org.hibernate.generator.EventType;
import org.hibernate.generator.EventTypeSets;
import org.hibernate.generator.GeneratorCreationContext;
import snowflaked.Keys;
import snowflaked.Snowflaked;

/** The generator behind {@link SnowflakeId}. */
public final class SnowflakeIdGenerator implements BeforeExecutionGenerator, AnnotationBasedGenerator<SnowflakeId> {
    /** The Hibernate setting whose value is the {@link Snowflaked} to use. Without it, a client with the defaults is used. */
    public static final String CLIENT_SETTING = "snowflaked.client";

    private static final long serialVersionUID = 1L;

    private transient Snowflaked client;
    private Class<?> type;

    /** Makes the client only if it is needed. */
    private static final class Default {
        static final Snowflaked CLIENT = Snowflaked.create();
    }

    @Override
    public void initialize(SnowflakeId annotation, Member member, GeneratorCreationContext context) {
        Object setting = context.getServiceRegistry().getService(ConfigurationService.class).getSettings().get(CLIENT_SETTING);
        if (setting != null && !(setting instanceof Snowflaked)) {
            throw new HibernateException(CLIENT_SETTING + " must be a Snowflaked object, not a " + setting.getClass().getName());
        }
        client = setting == null ? Default.CLIENT : (Snowflaked) setting;
        type = member instanceof Method getter ? getter.getReturnType() : ((Field) member).getType();
        if (type.isAssignableFrom(Long.class) && type != Long.class) {
            // A superclass such as Base<ID> declares it, and only the mapping knows the real type.
            type = context.getProperty().getType().getReturnedClass();
        }
        Keys.checkType(type, member.getDeclaringClass().getName() + "." + member.getName());
    }

    @Override
    public Object generate(SharedSessionContractImplementor session, Object entity, Object current, EventType event) {
        return Keys.fill(client, type, current);
    }

    @Override
    public boolean allowAssignedIdentifiers() {
        return true;
    }

    @Override
    public EnumSet<EventType> getEventTypes() {
        return EventTypeSets.INSERT_ONLY;
    }
}
