package poolproof.record;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;

/** I/O is taken to end, but not a call from a server to its own port: the answer needs another of its threads. */
final class Sockets {
    private Sockets() {}

    /** The first thing that a server's task reads is its request. */
    static void read(Run run, Object channel) {
        if (run == null || run.served != null) return;
        Object local = Fields.get(channel, "localAddress");
        if (local instanceof InetSocketAddress) run.served = (InetSocketAddress) local;
    }

    /** The socket is a channel, a {@code SocketImpl}, or before JDK 13 a stream on one. */
    static void write(Actor actor, Object socket) {
        if (actor.run == null || actor.run.served == null) return;
        String type = socket.getClass().getName();
        if (type.endsWith("ChannelImpl")) {
            Object remote = Fields.get(socket, "remoteAddress");
            if (remote instanceof InetSocketAddress) call(actor, ((InetSocketAddress) remote).getAddress(), ((InetSocketAddress) remote).getPort());
        } else {
            Object impl = type.endsWith("Stream") ? Fields.get(socket, "impl") : socket;
            call(actor, (InetAddress) Fields.get(impl, "address"), (Integer) Fields.get(impl, "port"));
        }
    }

    /** {@code HttpClient} writes on threads of its own. No name is looked up. */
    static void send(Actor actor, Object request) {
        InetSocketAddress served = actor.run == null ? null : actor.run.served;
        Object uri = served == null ? null : Fields.get(request, "uri");
        if (!(uri instanceof URI)) return;
        String host = ((URI) uri).getHost();
        boolean isLocal = host.matches("localhost|127\\..*|\\[::1]") || host.equals(served.getAddress().getHostAddress());
        if (isLocal) call(actor, served.getAddress(), ((URI) uri).getPort());
    }

    private static void call(Actor actor, InetAddress address, int port) {
        InetSocketAddress served = actor.run.served;
        if (port != served.getPort() || address == null || !address.isLoopbackAddress() && !address.equals(served.getAddress())) return;
        Waits.block(actor, "a call to its own server", Stacks.firstUntrusted(actor.recording));
    }
}
