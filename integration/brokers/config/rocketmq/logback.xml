<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <target>System.err</target>
    <encoder>
      <pattern>%d %p %c %m%n</pattern>
    </encoder>
  </appender>
  <!-- After a kill, it warns once for each recent message, which delays the ready line. -->
  <logger name="RocketmqStore" level="ERROR"/>
  <root level="WARN">
    <appender-ref ref="console"/>
  </root>
</configuration>
