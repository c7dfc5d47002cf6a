package com.example.shop;

import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
public class Endpoints {
    private final Quotes quotes;
    private final Orders orders;

    Endpoints(Quotes quotes, Orders orders) {
        this.quotes = quotes;
        this.orders = orders;
    }

    @GetMapping("/quotes/{item}")
    public String quote(@PathVariable String item) {
        return quotes.of(item).join();
    }

    @PostMapping("/orders/{item}")
    public String order(@PathVariable String item) {
        return orders.place(item) + " left";
    }
}
