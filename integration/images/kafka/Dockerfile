# Stands in for apache/kafka.
FROM ferry-standin/java
COPY libs /opt/kafka/libs
RUN useradd --create-home appuser && install -d -o appuser /var/lib/kafka/data
USER appuser
