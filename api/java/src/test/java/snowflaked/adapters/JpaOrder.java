package snowflaked.adapters;

import jakarta.persistence.Entity;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import jakarta.persistence.Id;
import jakarta.persistence.Table;
import snowflaked.hibernate.SnowflakeId;

@Entity
@Table(name = "orders")
class JpaOrder {
    @Id
    @SnowflakeId
    private Long id;

    static long insert(EntityManagerFactory factory) {
        JpaOrder order = new JpaOrder();
        try (EntityManager manager = factory.createEntityManager()) {
            manager.getTransaction().begin();
            manager.persist(order);
            manager.getTransaction().commit();
        }
        return order.id;
    }
}
