package com.example.shop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;

/** Ordinary tests, with one request at a time. */
@SpringBootTest
class ShopTest {
    @Autowired
    private Endpoints endpoints;

    @Test
    @Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
    void aQuoteHasTheStockAndThePrice() {
        assertEquals("3 in stock at 30", endpoints.quote("tea"));
    }

    @Test
    void anOrderTakesOneFromTheStock() {
        assertEquals("2 left", endpoints.order("tea"));
    }
}
