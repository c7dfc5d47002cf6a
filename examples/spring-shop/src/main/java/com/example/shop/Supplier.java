package com.example.shop;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.stereotype.Component;

/** Stands for a call to another service, which takes {@code shop.latency} milliseconds. */
@Component
public class Supplier {
    private final long latency;

    Supplier(@Value("${shop.latency:50}") long latency) {
        this.latency = latency;
    }

    public int stock(String item) {
        try {
            Thread.sleep(latency);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
        return item.length();
    }
}
