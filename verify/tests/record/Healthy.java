package com.example.healthy;

import jakarta.jms.*;
import java.net.InetSocketAddress;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.broker.BrokerService;
import org.apache.lucene.document.*;
import org.apache.lucene.index.*;
import org.apache.lucene.search.*;
import org.apache.lucene.store.*;
import org.apache.zookeeper.*;
import org.apache.zookeeper.server.*;

/** Ordinary use of large libraries by four threads. None of it can hang. The argument names the library. */
public final class Healthy {
    private interface Job { void run(int id) throws Exception; }

    public static void main(String[] args) throws Exception {
        Healthy.class.getDeclaredMethod(args[0]).invoke(null);
        System.exit(0);
    }

    private static void inFourThreads(Job job) throws Exception {
        ExecutorService clients = Executors.newFixedThreadPool(4);
        List<Callable<Object>> jobs = new ArrayList<>();
        for (int i = 0; i < 40; i++) {
            int id = i;
            jobs.add(() -> { job.run(id); return null; });
        }
        for (Future<Object> done : clients.invokeAll(jobs)) done.get();
        clients.shutdown();
    }

    static void zookeeper() throws Exception {
        java.io.File data = Files.createTempDirectory("zookeeper").toFile();
        ServerCnxnFactory server = ServerCnxnFactory.createFactory(new InetSocketAddress("127.0.0.1", 0), 10);
        server.startup(new ZooKeeperServer(data, data, 2000));
        ZooKeeper client = new ZooKeeper("127.0.0.1:" + server.getLocalPort(), 30_000, event -> {});
        inFourThreads(id -> client.getData(client.create("/node" + id, new byte[8], ZooDefs.Ids.OPEN_ACL_UNSAFE, CreateMode.EPHEMERAL), false, null));
        client.close();
        server.shutdown();
    }

    static void activemq() throws Exception {
        BrokerService broker = new BrokerService();
        broker.setPersistent(false);
        broker.setUseJmx(false);
        String address = broker.addConnector("tcp://127.0.0.1:0").getServer().getSocketAddress().getPort() + "";
        broker.start();
        Connection connection = new ActiveMQConnectionFactory("tcp://127.0.0.1:" + address).createConnection();
        connection.start();
        inFourThreads(id -> {
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            Destination queue = session.createQueue("orders" + id % 2);
            session.createProducer(queue).send(session.createTextMessage("order " + id));
            session.createConsumer(queue).receive(200);
            session.close();
        });
        connection.close();
        broker.stop();
    }

    static void lucene() throws Exception {
        try (Directory folder = new ByteBuffersDirectory(); IndexWriter writer = new IndexWriter(folder, new IndexWriterConfig())) {
            ExecutorService searchers = Executors.newFixedThreadPool(2);
            inFourThreads(id -> {
                Document document = new Document();
                document.add(new TextField("text", "hello " + id, Field.Store.NO));
                writer.addDocument(document);
                writer.commit();
                try (DirectoryReader reader = DirectoryReader.open(writer)) {
                    new IndexSearcher(reader, searchers).search(new TermQuery(new Term("text", "hello")), 5);
                }
            });
        }
    }
}
