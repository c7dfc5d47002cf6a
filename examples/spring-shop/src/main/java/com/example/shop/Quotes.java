package com.example.shop;

import java.util.concurrent.CompletableFuture;
import org.springframework.scheduling.annotation.Async;
import org.springframework.stereotype.Service;

@Service
public class Quotes {
    private final Supplier supplier;
    private final Prices prices;

    Quotes(Supplier supplier, Prices prices) {
        this.supplier = supplier;
        this.prices = prices;
    }

    /** The first hang: this task waits for another one, and both need one of the 8 threads that run async methods. */
    @Async
    public CompletableFuture<String> of(String item) {
        int stock = supplier.stock(item);
        int price = prices.of(item).join();
        return CompletableFuture.completedFuture(stock + " in stock at " + price);
    }
}
