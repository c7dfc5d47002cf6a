package com.example.shop;

import java.util.concurrent.CompletableFuture;
import org.springframework.scheduling.annotation.Async;
import org.springframework.stereotype.Service;

@Service
public class Prices {
    @Async
    public CompletableFuture<Integer> of(String item) {
        return CompletableFuture.completedFuture(10 * item.length());
    }
}
