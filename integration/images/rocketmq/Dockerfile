# Stands in for apache/rocketmq.
FROM ferry-standin/java
ENV ROCKETMQ_HOME=/home/rocketmq/rocketmq-5.3.3
# The official image has Java 8, which needs none of these.
ENV JDK_JAVA_OPTIONS="\
--add-opens=java.base/java.nio=ALL-UNNAMED \
--add-opens=java.base/java.lang=ALL-UNNAMED \
--add-opens=java.base/java.util=ALL-UNNAMED \
--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED \
--add-exports=java.base/sun.nio.ch=ALL-UNNAMED"
RUN useradd --create-home --uid 3000 rocketmq
COPY lib $ROCKETMQ_HOME/lib
USER rocketmq
