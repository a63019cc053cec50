# Stands in for apache/activemq-classic.
FROM ferry-standin/java
ENV ACTIVEMQ_HOME=/opt/apache-activemq PATH=/opt/apache-activemq/bin:$PATH
COPY lib $ACTIVEMQ_HOME/lib
COPY classes $ACTIVEMQ_HOME/classes
COPY activemq $ACTIVEMQ_HOME/bin/
RUN useradd --system activemq && install -d -o activemq $ACTIVEMQ_HOME/data
USER activemq
