package snowflaked.adapters.shop;

import com.fasterxml.jackson.annotation.JsonFormat;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Import;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RestController;
import snowflaked.hibernate.SnowflakeId;

/** An application that has the library on its class path and does nothing to set it up. */
@SpringBootConfiguration(proxyBeanMethods = false)
@EnableAutoConfiguration
@Import(Shop.Controller.class)
class Shop {
    record Formats(@SnowflakeId long plain, @SnowflakeId @JsonFormat(shape = JsonFormat.Shape.STRING) long text, long other) { }

    @RestController
    static class Controller {
        private final JpaOrders orders;

        Controller(JpaOrders orders) {
            this.orders = orders;
        }

        @PostMapping("/orders")
        JpaOrder save(@RequestBody JpaOrder order) {
            return orders.save(order);
        }

        @PostMapping("/formats")
        Formats formats() {
            return new Formats(1, 2, 3);
        }
    }
}
