package com.example.pdf;

import com.zaxxer.hikari.HikariDataSource;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.nio.file.Files;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import javax.sql.DataSource;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** Renders a document and its images on one pool. It hangs at 8 requests at once, unless -Dworkers=101 or -Dfixed=true. */
public final class PdfService {
    private PdfService() {}

    public static void main(String[] args) throws Exception {
        HikariDataSource database = new HikariDataSource();
        database.setJdbcUrl("jdbc:h2:mem:pdf");
        database.setPoolName("connection");
        AtomicInteger number = new AtomicInteger();
        int workers = Integer.getInteger("workers", 8);
        ExecutorService render = new ThreadPoolExecutor(workers, workers, 0, TimeUnit.SECONDS, new ArrayBlockingQueue<>(100),
                task -> new Thread(task, "render-" + number.incrementAndGet()), new ThreadPoolExecutor.CallerRunsPolicy());

        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir(Files.createTempDirectory("tomcat").toString());
        tomcat.setPort(Integer.getInteger("port", 8080));
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Context context = tomcat.addContext("", null);
        Tomcat.addServlet(context, "pdf", new PdfServlet(new Renderer(render, database))).addMapping("/*");
        tomcat.start();
        System.out.println("Listening on port " + tomcat.getConnector().getLocalPort());
        tomcat.getServer().await();
    }

    static final class PdfServlet extends HttpServlet {
        private static final long serialVersionUID = 1;
        private final transient Renderer renderer;

        PdfServlet(Renderer renderer) {
            this.renderer = renderer;
        }

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
            response.getWriter().println(renderer.start().join() + " bytes");
        }
    }

    static final class Renderer {
        private final ExecutorService render;
        private final DataSource database;

        Renderer(ExecutorService render, DataSource database) {
            this.render = render;
            this.database = database;
        }

        CompletableFuture<Integer> start() {
            if (!Boolean.getBoolean("fixed")) return CompletableFuture.supplyAsync(this::document, render);
            return CompletableFuture.supplyAsync(this::layout, render).thenCompose(this::documentByCallback);
        }

        /** Keeps its worker while it waits for the images, which need a worker too. */
        int document() {
            return size(startImages(layout()));
        }

        /** Gives its worker back, and goes on when the last image ends. */
        CompletableFuture<Integer> documentByCallback(int count) {
            List<CompletableFuture<Integer>> images = startImages(count);
            return CompletableFuture.allOf(images.toArray(new CompletableFuture<?>[0])).thenApply(done -> size(images));
        }

        private List<CompletableFuture<Integer>> startImages(int count) {
            List<CompletableFuture<Integer>> images = new ArrayList<>();
            for (int i = 0; i < count; i++) images.add(CompletableFuture.supplyAsync(this::image, render));
            return images;
        }

        private static int size(List<CompletableFuture<Integer>> images) {
            return images.stream().mapToInt(CompletableFuture::join).sum();
        }

        int layout() {
            query(100);
            return 3;
        }

        int image() {
            query(5);
            return 4096;
        }

        private void query(int milliseconds) {
            try (Connection connection = database.getConnection()) {
                connection.createStatement().execute("select 1");
                Thread.sleep(milliseconds);
            } catch (SQLException | InterruptedException e) {
                throw new IllegalStateException(e);
            }
        }
    }
}
