package com.example;

/** The pool that docs/record-libraries.md describes, and a job that needs two of its printers. */
public class Printers {
    private final int capacity = Integer.getInteger("printers", 5);
    private int taken;

    public synchronized Object take() throws InterruptedException {
        while (taken == capacity) wait();
        return ++taken;
    }

    public synchronized void giveBack(Object printer) {
        taken--;
        notifyAll();
    }

    public static void main(String[] args) throws Exception {
        Printers printers = new Printers();
        Thread job = new Thread(() -> {
            try {
                Object first = printers.take(), second = printers.take();
                printers.giveBack(second);
                printers.giveBack(first);
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
        }, "job");
        job.start();
        job.join();
    }
}
