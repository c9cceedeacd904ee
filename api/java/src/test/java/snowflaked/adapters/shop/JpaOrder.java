package snowflaked.adapters.shop;

import jakarta.persistence.Entity;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import jakarta.persistence.Id;
import jakarta.persistence.Table;
import snowflaked.hibernate.SnowflakeId;

/** An entity as the manual shows it. */
@Entity(name = "JpaOrder")
@Table(name = "orders")
public class JpaOrder {
    @Id
    @SnowflakeId
    private Long id;

    public static JpaOrder withId(Long id) {
        JpaOrder order = new JpaOrder();
        order.id = id;
        return order;
    }

    public static long insert(EntityManagerFactory factory) {
        JpaOrder order = new JpaOrder();
        try (EntityManager manager = factory.createEntityManager()) {
            manager.getTransaction().begin();
            manager.persist(order);
            manager.getTransaction().commit();
        }
        return order.id;
    }

    public Long getId() {
        return id;
    }
}
