package com.example.shop;

import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;

@Service
public class Audit {
    private final JdbcTemplate database;

    Audit(JdbcTemplate database) {
        this.database = database;
    }

    /** The entry is kept even if the caller's transaction rolls back. */
    @Transactional(propagation = Propagation.REQUIRES_NEW)
    public void log(String event) {
        database.update("insert into audit values (?)", event);
    }
}
