package org.springframework;

/** A library's wrapper of tasks. Listing its fields by reflection would make its loader load {@code Unused}. */
public final class Wrapper implements Runnable {
    static final class Unused { }

    private final Runnable task;
    private final Unused unused = null;

    public Wrapper(Runnable task) { this.task = task; }

    @Override public void run() { task.run(); }
}
