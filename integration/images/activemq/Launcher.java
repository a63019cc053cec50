import org.apache.activemq.broker.BrokerFactory;

/** Runs the broker that the URI in the first argument configures. */
public final class Launcher {
    public static void main(String[] args) throws Exception {
        BrokerFactory.createBroker(args[0], true).waitUntilStopped();
    }
}
