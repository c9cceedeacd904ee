package snowflaked.spring;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Supplier;
import org.springframework.core.CollectionFactory;
import org.springframework.data.jdbc.core.mapping.JdbcMappingContext;
import org.springframework.data.mapping.PersistentPropertyAccessor;
import org.springframework.data.relational.core.mapping.RelationalPersistentEntity;
import org.springframework.data.relational.core.mapping.RelationalPersistentProperty;
import org.springframework.data.relational.core.mapping.event.BeforeConvertCallback;
import snowflaked.Keys;
import snowflaked.Snowflaked;
import snowflaked.hibernate.SnowflakeId;

/** Fills the IDs of an aggregate and of the entities inside it. Each method returns its argument unless it had to copy it. */
final class AggregateFiller implements BeforeConvertCallback<Object> {
    private final Snowflaked client;
    private final JdbcMappingContext spare = new JdbcMappingContext();
    private final Supplier<List<JdbcMappingContext>> contexts;

    AggregateFiller(Snowflaked client, Supplier<List<JdbcMappingContext>> contexts) {
        this.client = client;
        this.contexts = contexts;
    }

    @Override
    public Object onBeforeConvert(Object aggregate) {
        return fill(aggregate);
    }

    private Object fill(Object value) {
        if (value instanceof Collection<?> items) {
            return fillItems(items);
        }
        if (value instanceof Map<?, ?> entries) {
            return fillValues(entries);
        }
        RelationalPersistentEntity<?> entity = value == null ? null : mappingOf(value.getClass());
        return entity == null ? value : fillProperties(entity, value);
    }

    /** An application with several databases may have several contexts, or none that is a bean. */
    private RelationalPersistentEntity<?> mappingOf(Class<?> type) {
        for (JdbcMappingContext context : contexts.get()) {
            if (context.hasPersistentEntityFor(type)) {
                return context.getPersistentEntity(type);
            }
        }
        return spare.getPersistentEntity(type);
    }

    private Object fillProperties(RelationalPersistentEntity<?> entity, Object value) {
        PersistentPropertyAccessor<Object> accessor = entity.getPropertyAccessor(value);
        for (RelationalPersistentProperty property : entity) {
            boolean isId = property.isAnnotationPresent(SnowflakeId.class);
            if (isId || property.isEntity()) {
                Object before = accessor.getProperty(property);
                Object after = isId ? fillId(property, before) : fill(before);
                if (after != before) {
                    accessor.setProperty(property, after);
                }
            }
        }
        return accessor.getBean();
    }

    private Object fillId(RelationalPersistentProperty property, Object current) {
        Keys.checkType(property.getType(), property.getOwner().getName() + "." + property.getName());
        return Keys.fill(client, property.getType(), current);
    }

    private Object fillItems(Collection<?> items) {
        Collection<Object> copy = CollectionFactory.createApproximateCollection(items, items.size());
        boolean changed = false;
        for (Object item : items) {
            int hash = items instanceof Set ? Objects.hashCode(item) : 0;
            Object filled = fill(item);
            copy.add(filled);
            // A set cannot find an item whose hash the ID has changed.
            changed |= filled != item || items instanceof Set && Objects.hashCode(item) != hash;
        }
        return changed ? copy : items;
    }

    private Object fillValues(Map<?, ?> entries) {
        Map<Object, Object> copy = CollectionFactory.createApproximateMap(entries, entries.size());
        boolean changed = false;
        for (Map.Entry<?, ?> entry : entries.entrySet()) {
            Object filled = fill(entry.getValue());
            copy.put(entry.getKey(), filled);
            changed |= filled != entry.getValue();
        }
        return changed ? copy : entries;
    }
}
