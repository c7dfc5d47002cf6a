package shop;

import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import org.junit.jupiter.api.Test;

/** An ordinary test, which takes a second connection while it holds one. */
class OrdersTest {
    @Test
    void placesAnOrder() throws Exception {
        HikariConfig config = new HikariConfig();
        config.setJdbcUrl("jdbc:h2:mem:");
        config.setMaximumPoolSize(6);
        try (HikariDataSource database = new HikariDataSource(config); Connection order = database.getConnection()) {
            database.getConnection().close();
        }
    }
}
