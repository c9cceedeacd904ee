package snowflaked.adapters.shop;

import org.springframework.data.jpa.repository.JpaRepository;

interface JpaOrders extends JpaRepository<JpaOrder, Long> {
}
