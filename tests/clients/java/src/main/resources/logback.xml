<configuration>
  <appender name="stderr" class="ch.qos.logback.core.ConsoleAppender">
    <target>System.err</target>
    <encoder>
      <pattern>%level %logger: %message%n</pattern>
    </encoder>
  </appender>
  <!-- These report each connection to a node that a test has killed. -->
  <logger name="io.lettuce.core.cluster.topology" level="ERROR"/>
  <logger name="io.lettuce.core.protocol.ConnectionWatchdog" level="ERROR"/>
  <logger name="io.lettuce.core.RedisChannelHandler" level="ERROR"/>
  <root level="WARN">
    <appender-ref ref="stderr"/>
  </root>
</configuration>
