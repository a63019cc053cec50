import static java.nio.charset.StandardCharsets.UTF_8;

import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.Enumeration;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;

/**
 * A plain JMS client, driven by jms.go.
 *
 * <pre>
 * Jms URL send DESTINATION FILE
 * Jms URL receive DESTINATION COUNT MILLIS
 * </pre>
 *
 * A message is one line of fields separated by spaces. A field is KIND:NAME:VALUE with the last two
 * in base64. The kind is "text", "bytes" or "map" for the body, which comes first, "header" for a JMS
 * header, the class of a property, or "entry-" and the class of a map's entry.
 */
public final class Jms {
    private static final String ENTRY = "entry-";

    public static void main(String[] args) throws Exception {
        try (Connection connection = new ActiveMQConnectionFactory(args[0]).createConnection()) {
            connection.start();
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            Destination destination = destination(args[2]);
            if (args[1].equals("send")) {
                MessageProducer producer = session.createProducer(destination);
                for (String line : Files.readAllLines(Path.of(args[3]))) {
                    producer.send(parse(session, line));
                }
            } else {
                receive(session.createConsumer(destination), Integer.parseInt(args[3]), Long.parseLong(args[4]));
            }
        }
    }

    private static void receive(MessageConsumer consumer, int count, long millis) throws JMSException {
        long deadline = System.currentTimeMillis() + millis;
        for (int i = 0; i < count; i++) {
            // A timeout of zero would wait forever.
            Message message = consumer.receive(Math.max(1, deadline - System.currentTimeMillis()));
            if (message == null) {
                return;
            }
            // The prefix sets messages apart from what the logging library prints.
            System.out.println("message" + format(message));
        }
    }

    private static Destination destination(String name) {
        return ActiveMQDestination.createDestination(name, ActiveMQDestination.QUEUE_TYPE);
    }

    private static Message parse(Session session, String line) throws JMSException {
        Message message = null;
        for (String field : line.split(" ")) {
            String[] parts = field.split(":", -1);
            String name = new String(Base64.getDecoder().decode(parts[1]), UTF_8);
            byte[] bytes = Base64.getDecoder().decode(parts[2]);
            String value = new String(bytes, UTF_8);
            switch (parts[0]) {
                case "text" -> message = session.createTextMessage(value);
                case "bytes" -> {
                    BytesMessage bytesMessage = session.createBytesMessage();
                    bytesMessage.writeBytes(bytes);
                    message = bytesMessage;
                }
                case "header" -> setHeader(message, name, value);
                case "map" -> message = session.createMapMessage();
                default -> {
                    if (parts[0].startsWith(ENTRY)) {
                        ((MapMessage) message).setObject(name, typed(parts[0].substring(ENTRY.length()), value));
                    } else {
                        message.setObjectProperty(name, typed(parts[0], value));
                    }
                }
            }
        }
        return message;
    }

    private static Object typed(String kind, String value) {
        return switch (kind) {
            case "String" -> value;
            case "Character" -> Character.valueOf((char) Integer.parseInt(value));
            case "Boolean" -> Boolean.valueOf(value);
            case "Byte" -> Byte.valueOf(value);
            case "Short" -> Short.valueOf(value);
            case "Integer" -> Integer.valueOf(value);
            case "Long" -> Long.valueOf(value);
            case "Float" -> Float.valueOf(value);
            case "Double" -> Double.valueOf(value);
            default -> throw new IllegalArgumentException("unknown kind " + kind);
        };
    }

    private static void setHeader(Message message, String name, String value) throws JMSException {
        switch (name) {
            case "JMSCorrelationID" -> message.setJMSCorrelationID(value);
            case "JMSType" -> message.setJMSType(value);
            case "JMSReplyTo" -> message.setJMSReplyTo(destination(value));
            default -> throw new IllegalArgumentException("unknown header " + name);
        }
    }

    private static String format(Message message) throws JMSException {
        StringBuilder line = new StringBuilder();
        if (message instanceof TextMessage text) {
            append(line, "text", "", text.getText() == null ? "" : text.getText());
        } else if (message instanceof BytesMessage bytes) {
            byte[] body = new byte[(int) bytes.getBodyLength()];
            bytes.readBytes(body);
            append(line, "bytes", "", body);
        } else {
            throw new JMSException("neither text nor bytes: " + message);
        }
        append(line, "header", "JMSMessageID", message.getJMSMessageID());
        append(line, "header", "JMSCorrelationID", message.getJMSCorrelationID());
        append(line, "header", "JMSType", message.getJMSType());
        append(line, "header", "JMSReplyTo", message.getJMSReplyTo());
        for (Enumeration<?> names = message.getPropertyNames(); names.hasMoreElements(); ) {
            String name = (String) names.nextElement();
            Object value = message.getObjectProperty(name);
            if (value != null) {
                append(line, value instanceof byte[] ? "Binary" : value.getClass().getSimpleName(), name, value);
            }
        }
        return line.toString();
    }

    private static void append(StringBuilder line, String kind, String name, Object value) {
        if (value == null) {
            return;
        }
        byte[] bytes = value instanceof byte[] raw ? raw : value.toString().getBytes(UTF_8);
        Base64.Encoder base64 = Base64.getEncoder();
        line.append(' ').append(kind)
            .append(':').append(base64.encodeToString(name.getBytes(UTF_8)))
            .append(':').append(base64.encodeToString(bytes));
    }
}
