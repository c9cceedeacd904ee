package snowflaked.adapters.shop;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.annotation.TableName;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import org.apache.ibatis.annotations.Mapper;

/** The same table as {@link JpaOrder}, for MyBatis-Plus. */
@Mapper
public interface MybatisOrders extends BaseMapper<MybatisOrders.Order> {
    /** One row. */
    @TableName("orders")
    class Order {
        @TableId(type = IdType.ASSIGN_ID)
        private Long id;
    }

    default long insertNew() {
        Order order = new Order();
        insert(order);
        return order.id;
    }
}
