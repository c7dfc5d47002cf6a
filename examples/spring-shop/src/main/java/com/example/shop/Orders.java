package com.example.shop;

import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

@Service
public class Orders {
    private final JdbcTemplate database;
    private final Supplier supplier;
    private final Audit audit;

    Orders(JdbcTemplate database, Supplier supplier, Audit audit) {
        this.database = database;
        this.supplier = supplier;
        this.audit = audit;
    }

    /** The second hang: this transaction holds one of the 10 connections, and the audit entry needs another. */
    @Transactional
    public int place(String item) {
        database.update("insert into orders values (?)", item);
        int stock = supplier.stock(item);
        audit.log("ordered " + item);
        return stock - 1;
    }
}
